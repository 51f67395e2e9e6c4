import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import models

from datamodules.splits import WHOLE
from datamodules.vision.decoding import Shape
from datamodules.vision.source import ImageSource
from explainers import ImageCounterfactual, ImageExplanation
from explainers.core.judges import Judge
from explainers.core.runtime.hardware import Hardware
from explainers.image.classifiers.classifier import PenultimateFeatures
from explainers.image.classifiers.loading import load_image_classifier
from explainers.image.classifiers.model import Domain
from explainers.image.fingerprint import fingerprint
from explainers.image.measures import ImagePair, MonteCarloDropout, NeighbourDistance, ReconstructionErrorRatio
from explainers.image.metrics import ImageMetrics, as_compared_model
from explainers.image.settings import ImageClassifierOptions
from tests.commands import explain, fit, records, refusal
from tests.data.test_images import classes, fill
from tests.image.scenes import write_scenes
from tests.training.test_image_training import BRIEFLY

GREY = Domain("the test", Shape(1, 8, 8), ["dark", "light"])


def loaded(model, domain=GREY, **options):
    return load_image_classifier(model, Hardware("cpu"), lambda _: domain, ImageClassifierOptions(**options))


def flat(level):
    return np.full((1, 8, 8), level, np.float32)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_the_saved_pictures_are_what_the_classifier_accepts(image, predict, tmp_path, capsys):
    explain(*image, "--limit", 5, "--output", tmp_path)
    assert "reconstruction keeps the class of" in capsys.readouterr().err
    assert Image.open(tmp_path / "contact_sheet.png").height > 5 * 84

    def verdict(path):
        return str(predict(np.asarray(Image.open(tmp_path / path))[None, None] / np.float32(255)).argmax())

    assert len(records(tmp_path)) == 5
    for record in records(tmp_path):
        (found,) = record["counterfactuals"]
        assert verdict(record["image"]) == verdict(found["semifactual"]["image"]) == record["prediction"]
        assert verdict(found["image"]) == verdict(found["guide"]) == record["target"]


def test_a_run_goes_on_where_it_stopped_and_refuses_another_model(image, digit_models, tmp_path, capsys):
    explain(*image, "--limit", 2, "--output", tmp_path)
    explain("image", "--config", tmp_path / "config.yaml", "--limit", 4)
    assert [record["image"] for record in records(tmp_path)] == [f"images/00000{n}-query.png" for n in range(4)]
    assert json.loads((tmp_path / "timing.json").read_text())["inputs"] == 4
    command = [explain, *image, "--output", tmp_path]
    assert "another --classifier" in refusal(capsys, *command, "--classifier", digit_models["mlp"])
    assert "another --sigma" in refusal(capsys, *command, "--sigma", 2)


def test_a_flat_folder_is_explained_around_its_unreadable_file(image, digits, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    Image.fromarray(digits[0, 0]).resize((40, 32)).save(tmp_path / "in" / "[bold]2.JPG")
    (tmp_path / "in" / "1.png").write_bytes(b"")
    explain(*image, "--input", tmp_path / "in", "--output", tmp_path / "out")
    shown = capsys.readouterr()
    assert {(one["id"], one["status"]) for one in records(tmp_path / "out")} == {
        ("1.png", "skipped"),
        ("[bold]2.JPG", "found"),
    }
    assert "#[bold]2.JPG" in shown.out
    assert "resized" in shown.err
    assert "inside --input" in refusal(
        capsys, explain, *image, "--input", tmp_path / "in", "--output", tmp_path / "in" / "out"
    )


def test_a_black_box_is_explained_and_evaluate_says_what_cannot_apply(image, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_model.py").write_text(
        "from sklearn import datasets, linear_model\n"
        "data = datasets.load_digits()\n"
        "model = linear_model.LogisticRegression(max_iter=500).fit(data.data / 16, data.target)\n"
        "def predict(images):\n"
        "    return model.predict_proba(images.reshape(len(images), -1))\n"
    )
    for limit in (3, 6):
        explain(*image, "--classifier", "my_model:predict", "--limit", limit, "--output", "out")
    explain("evaluate", "out")
    assert (metrics(tmp_path / "out")["success"], metrics(tmp_path / "out")["mc_mean"]) == (1, None)
    assert "null. The classifier is a black box." in capsys.readouterr().out


def test_evaluate_gives_every_metric(image, digit_models, tmp_path):
    explain(*image, "--limit", 4, "--target", 9, "--output", tmp_path)
    explain("evaluate", tmp_path, "--judge", digit_models["mlp"], "--train_data", "digits")
    assert {"success", "seconds", "ssim", "psnr", "mc_mean", "mc_std", "nn_distance", "im1", "transfer"} <= {
        *metrics(tmp_path)
    }
    figures = metrics(tmp_path)
    intervals = figures.pop("intervals")
    assert all(math.isfinite(value) for name, value in figures.items() if name != "perceptual_distance")
    assert intervals["ssim"][0] < figures["ssim"] < intervals["ssim"][1]


def test_evaluate_stores_the_judges_answers_and_warns_if_it_is_the_classifier(image, digit_models, tmp_path, capsys):
    explain(*image, "--limit", 2, "--output", tmp_path)
    for judge in ("mlp", "cnn"):
        explain("evaluate", tmp_path, "--judge", digit_models[judge])
        assert ("judge is the explained classifier" in capsys.readouterr().err) == (judge == "cnn")
    answers = [json.loads(line) for line in (tmp_path / "judge.jsonl").read_text().splitlines()]
    assert [one["counterfactuals"] for one in answers] == [[one["target"]] for one in records(tmp_path)]


def test_evaluate_on_a_run_that_searched_nothing_has_no_nan(image, tmp_path):
    explain(*image, "--limit", 3, "--only", "correct", "--target_from_label", "--output", tmp_path)
    explain("evaluate", tmp_path)
    assert (metrics(tmp_path)["inputs"], metrics(tmp_path)["success"], metrics(tmp_path)["ssim"]) == (0, None, None)


def test_metrics_are_means_over_images_and_transfer_counts_where_the_judge_agreed():
    def explanation(query, *results):
        found = tuple(ImageCounterfactual(flat(level), 0.9) for level in results)
        status = "found" if found else "not_found"
        return ImageExplanation(
            id="", image=flat(query), prediction="dark", target="light", status=status, counterfactuals=found
        )

    judge = loaded(lambda images: np.eye(2)[(images.mean(axis=(1, 2, 3)) < 0.5) * 1], labels=["LIGHT", "Dark"])
    explanations = [explanation(0, 0.1), explanation(0, 1.0), explanation(0.6, 0.7), explanation(0)]
    result = ImageMetrics(GREY.classes, "a black box", Judge(as_compared_model(judge), ["light", "dark"]), None).of(
        explanations, {"inputs": 4, "seconds": 2}
    )
    assert (result["success"], result["seconds"], result["transfer"]) == (0.75, 0.5, 0.5)
    assert result["psnr"] == pytest.approx((20 + 0 + 20) / 3, abs=1e-3)
    assert result["ssim"] == pytest.approx((1e-4 / 0.0101 + 1e-4 / 1.0001 + 0.8401 / 0.8501) / 3, abs=1e-3)


def test_measures_that_look_inside_agree_with_a_network_solved_by_hand():
    head = torch.nn.Linear(1, 2, bias=False)
    head.weight.data = torch.tensor([[0.0], [1.0]])
    classifier = loaded(
        torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Dropout(0.5), head)
    )
    training = torch.tensor([0, 0, 204, 255], dtype=torch.uint8).view(4, 1, 1, 1).expand(4, 1, 8, 8)
    pairs = [ImagePair(flat(0), flat(0.6), source=0, target=1), ImagePair(flat(0), flat(0), source=0, target=1)]
    assert NeighbourDistance(PenultimateFeatures.of(classifier), training)(pairs)[0]["nn_distance"] == pytest.approx(
        0.2
    )
    # Half of the passes give sigmoid(0) = 0.5, and half sigmoid(1.2) = 0.77.
    assert MonteCarloDropout(classifier)(pairs)[0] == pytest.approx({"mc_mean": 0.634, "mc_std": 0.134}, abs=0.03)
    assert not any(layer.training for layer in classifier.network.modules())
    like, unlike = ReconstructionErrorRatio(training, torch.tensor([0, 0, 1, 1]))(pairs)
    assert like["im1"] < 1 < unlike["im1"]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_torchvision_state_dict_gives_its_own_answers(tmp_path, channels):
    network = models.resnet18(num_classes=2)
    network.conv1 = torch.nn.Conv2d(channels, 64, 7, 2, 3, bias=False)
    torch.save({"epoch": 3, "state_dict": torch.nn.DataParallel(network).state_dict()}, tmp_path / "net.pt")
    classifier = loaded(tmp_path / "net.pt", architecture="resnet18", normalize=["0.5", "0.25"])
    expected = network.eval()(torch.full((1, channels, 8, 8), (0.2 - 0.5) / 0.25)).softmax(dim=1)
    torch.testing.assert_close(classifier.probabilities(torch.full((1, 1, 8, 8), 51, dtype=torch.uint8)), expected)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--input", "absent"], "absent does not exist"),
        (["--confidence", 1], "--confidence must be"),
        (["--method", "piece"], "needs --gan"),
        (["--classifier", "absent_module:f"], "ModuleNotFoundError"),
        (["--labels", "a", "b"], "has 10 classes"),
        (["--target", "ten"], 'no class "ten"'),
        (["--normalize", "imagenet"], "Leave out --normalize"),
    ],
)
def test_a_mistake_exits_with_its_cause(image, tmp_path, capsys, flags, cause):
    assert cause in refusal(capsys, explain, *image, *flags, "--output", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_checkpoints_that_disagree_are_refused(image, digit_models, network, tmp_path, capsys):
    def classifier(name, size):
        return fit(
            "image_classifier", fill(tmp_path / name, classes("a", "b"), size), tmp_path / f"{name}-run", *BRIEFLY
        )

    command = [capsys, explain, *image, "--classifier"]
    assert "The classes disagree" in refusal(*command, classifier("square", (8, 8)))
    assert "where image_classifier is needed" in refusal(*command, digit_models["vae"])
    torch.save(network.state_dict(), tmp_path / "bare.pt")
    assert "name its --architecture" in refusal(*command, tmp_path / "bare.pt")
    assert "does not fit --architecture resnet18" in refusal(
        *command, tmp_path / "bare.pt", "--architecture", "resnet18"
    )


def test_of_many_inputs_few_are_read_and_a_folder_that_knew_them_all_goes_on(photos, tmp_path, monkeypatch):
    command = [*photos, "--method", "nearest", "--limit", 1, "--output"]
    explain(*command, tmp_path / "whole")
    monkeypatch.setattr("explainers.image.fingerprint._MOST_READ", 3)
    explain(*command, tmp_path / "whole")
    folder = write_scenes(tmp_path / "in")
    rows, read, read_bytes = ImageSource(str(folder)).read(WHOLE).rows, [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path) or read_bytes(path))
    before = fingerprint(rows)
    assert len(read) == 3
    rows[1].path.write_bytes(b"shorter")
    assert fingerprint(rows) != before
