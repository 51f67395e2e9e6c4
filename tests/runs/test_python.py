import json
import threading

import numpy as np
import pytest
import torch

from explainers import CVC, UserError, load_results, save_results
from explainers.core.runtime.hardware import Hardware
from tests.commands import explain, records


def test_saved_texts_are_a_results_folder(tigtec, tmp_path):
    explanations = list(tigtec.explain_many([" ", "a good film", "dull"]))
    save_results(iter(explanations), tmp_path)
    assert load_results(tmp_path) == explanations
    assert "a good film" in (tmp_path / "report.html").read_text()
    assert json.loads((tmp_path / "run.json").read_text())["labels"] == tigtec.classes
    explain("export", tmp_path, "--to", tmp_path / "flips.csv")
    assert explanations[1].counterfactuals[0].text in (tmp_path / "flips.csv").read_text()
    with pytest.raises(UserError, match="would be overwritten"):
        save_results(explanations[:1], tmp_path)
    assert len(records(tmp_path)) == 3


def test_saved_images_are_evaluated(digit_models, tigtec, tmp_path):
    images = np.random.default_rng(0).random((2, 1, 8, 8), dtype=np.float32)
    explanations = list(CVC.load(digit_models["cnn"], digit_models["c2c_vae"]).explain_many(images))
    save_results(explanations, tmp_path / "out")
    assert np.array_equal(load_results(tmp_path / "out")[1].image, explanations[1].image)
    explain("evaluate", tmp_path / "out", "--classifier", digit_models["cnn"])
    assert json.loads((tmp_path / "out" / "metrics.json").read_text())["mc_mean"] > 0
    for wrong, cause in (
        ([], "no explanations"),
        (["a"], "no explanation"),
        ([*explanations, tigtec.explain("bad")], "one kind"),
    ):
        with pytest.raises(UserError, match=cause):
            save_results(wrong, tmp_path / "other")


def test_a_record_of_no_known_kind_is_not_taken_for_an_image(tmp_path):
    (tmp_path / "explanations.jsonl").write_text(
        '{"format": 1, "id": "0", "status": "skipped", "counterfactuals": []}\n'
    )
    with pytest.raises(UserError, match="is not the"):
        load_results(tmp_path)


def test_errors_name_the_python_argument(load, tigtec):
    with pytest.raises(UserError, match=r"^`topk` must be"):
        load(topk=0)
    with pytest.raises(UserError, match="Choose one of them with `target`"):
        tigtec.explain("good", target="neutral")


def precisions():
    backends = torch.backends
    return [one.fp32_precision for one in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul)]


@pytest.fixture
def usual_precision():
    yield
    torch.backends.fp32_precision = "none"
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = True


@pytest.mark.parametrize("choice", ["high", "medium", "ieee", "tf32", "mixed"])
def test_an_exact_pass_uses_all_bits_and_leaves_the_programs_choice(choice, usual_precision):
    if choice in ("high", "medium"):
        torch.set_float32_matmul_precision(choice)
    elif choice == "mixed":
        torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.rnn.fp32_precision = "ieee", "tf32"
    else:
        torch.backends.fp32_precision = choice
    before = precisions()
    with Hardware("cpu").full_precision():
        assert precisions() == ["ieee"] * 3
    assert precisions() == before
    assert choice not in ("high", "medium") or torch.get_float32_matmul_precision() == choice


def test_a_thread_that_ends_its_exact_pass_does_not_end_anothers(usual_precision):
    torch.set_float32_matmul_precision("high")
    entered, leave = threading.Event(), threading.Event()

    def other():
        with Hardware("cpu").full_precision():
            entered.set()
            leave.wait()

    (thread := threading.Thread(target=other)).start()
    entered.wait()
    with Hardware("cpu").full_precision():
        leave.set()
        thread.join()
        assert precisions() == ["ieee"] * 3
    assert torch.get_float32_matmul_precision() == "high"
