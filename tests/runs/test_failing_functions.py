from pathlib import Path

import numpy as np
import pytest

from explainers import CVC, UserError
from explainers.core.plugins import import_name
from tests.commands import explain, records, refusal
from tests.runs.conftest import TEXTS, write_texts


@pytest.mark.parametrize("place", [0, 5, 11])
def test_a_row_on_which_the_function_raises_is_skipped_with_the_reason(command, place):
    write_texts([text + " poison" * (number == place) for number, text in enumerate(TEXTS)])
    explain(*command, "--limit", 3)
    explain(*command)
    assert [one["status"] == "skipped" for one in records("out")] == [number == place for number in range(12)]
    assert "raised ValueError (bad input)" in records("out")[place]["reason"]


def test_failures_that_go_on_stop_the_run_and_mark_no_row(command, capsys, monkeypatch):
    write_texts([*TEXTS[:8], *(f"{text} late" for text in TEXTS)])
    monkeypatch.setenv("POISON", "late")
    assert "10 rows in succession, from row 8 on" in refusal(capsys, explain, *command)
    assert len(records("out")) == 8
    monkeypatch.delenv("POISON")
    explain(*command)
    assert [one["status"] != "skipped" for one in records("out")] == [True] * 20


def test_a_function_that_raised_on_an_early_row_is_the_same_one_once_mended(command, monkeypatch):
    write_texts(["good poison", "", "a bad film", *TEXTS[:2]])
    explain(*command, "--limit", 3)
    monkeypatch.setenv("POISON", "nothing")
    explain(*command)
    assert [one["status"] == "skipped" for one in records("out")] == [True, True, False, False, False]


def test_an_exit_in_the_function_is_no_success(command, capsys):
    write_texts([*TEXTS[:9], "quit"])
    assert "sys.exit(0)" in refusal(capsys, explain, *command)


def test_from_python_one_text_raises_and_one_of_many_is_skipped(command, load):
    tigtec = load(import_name("model.py:predict", ""), count=1)
    assert [one.status == "skipped" for one in tigtec.explain_many(["good", "poison", "bad"])] == [False, True, False]
    with pytest.raises(UserError, match="bad input"):
        tigtec.explain("poison")


def test_an_image_on_which_the_function_raises_is_skipped(digit_models):
    def brightness(images):
        assert not (images == 1).all(axis=(1, 2, 3)).any(), "blank"
        return np.eye(10)[(images.mean(axis=(1, 2, 3)) * 60).astype(int) % 10]

    images = np.random.default_rng(0).random((3, 1, 8, 8), dtype=np.float32)
    images[1] = 1
    explanations = list(CVC.load(brightness, digit_models["c2c_vae"]).explain_many(images))
    assert [one.status == "skipped" for one in explanations] == [False, True, False]
    assert "blank" in explanations[1].reason


def test_a_slightly_noisy_function_resumes_and_another_one_does_not(command, capsys, monkeypatch):
    monkeypatch.setenv("NOISE", "0.005")
    explain(*command, "--limit", 2)
    explain(*command, "--limit", 3)
    assert len(records("out")) == 3
    Path("model.py").write_text(Path("model.py").read_text().replace("exp(-score)", "exp(-3 * score)"))
    assert "another --classifier" in refusal(capsys, explain, *command)


def test_a_function_in_a_file_is_found_from_another_folder(command, tmp_path, monkeypatch):
    explain(*command, "--limit", 1)
    monkeypatch.chdir("ds")
    explain("text", "--config", "../out/config.yaml", "--output", "../out", "--limit", 2)
    explain(*command, "--classifier", "../model.py:predict", "--input", ".", "--output", "../out", "--limit", 3)
    assert len(records(tmp_path / "out")) == 3
