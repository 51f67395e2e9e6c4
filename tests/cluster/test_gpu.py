"""Training and explaining on a GPU: the real one if there is one, and else the simulated one."""

from contextlib import nullcontext

import pytest
import torch

from explainers import CVC
from lightning_modules.training.cli import MODULES
from tests import tiny
from tests.commands import fit
from tests.image.conftest import feature_model as feature_model
from tests.image.conftest import load_regions as load_regions
from tests.image.conftest import scenes as scenes
from tests.image.scenes import scene
from tests.simulated_gpu import simulated_gpu
from tests.table import conftest as tables
from tests.table.conftest import loans_csv as loans_csv
from tests.table.conftest import table_models as table_models
from tests.text.test_editor import chat_model as chat_model

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu")]


@pytest.fixture
def gpu():
    with nullcontext() if torch.cuda.is_available() else simulated_gpu():
        yield


@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
@pytest.mark.parametrize("kind", [*MODULES, "table_c2c_vae"])
def test_each_model_takes_training_steps(kind, precision, request, tmp_path):
    given, flags = request.getfixturevalue, []
    if kind.startswith("table"):
        source, flags = given("loans_csv"), ["--data.label_column", "outcome"]
    elif kind in ("text_classifier", "mask_lm", "conditional_mask_lm"):
        source, flags = given("reviews"), ["--model.pretrained", given("encoder")]
    else:
        source = "digits"
    if kind.endswith("c2c_vae"):
        flags += [
            "--model.vae",
            fit(kind.replace("c2c_", ""), source, tmp_path / "vae", *flags, "--trainer.max_steps=1"),
        ]
    flags += ["--trainer.accelerator=cuda", "--trainer.devices=1", "--trainer.precision", precision]
    best = fit(kind, source, tmp_path / "run", *flags, "--trainer.max_steps=2", "--trainer.limit_val_batches=1")
    assert all(weights.isfinite().all() for weights in torch.load(best)["state_dict"].values())


@pytest.mark.parametrize("precision", [32, "bf16-mixed"])
@pytest.mark.parametrize("search", ["default", "specific", "editor"])
def test_the_cpu_accepts_the_devices_texts(load, chat_model, search, precision):
    on_cpu = load(accelerator="cpu")._engine.parts.classifier
    texts = [text for text, _ in tiny.reviews(4, seed=5)]
    settings = {"editor": chat_model, "editor_tries": 1, "count": 1} if search == "editor" else {"preset": search}
    for explanation in load(accelerator="cuda", precision=precision, **settings).explain_many(texts):
        best = explanation.counterfactuals[0]
        (answer,) = on_cpu.probabilities([best.text])
        assert answer[on_cpu.classes.index(explanation.target)] == pytest.approx(best.probability, abs=1e-4)


def assert_accepted(explanations, on_cpu, field):
    for explanation in explanations:
        best = explanation.counterfactuals[0]
        answer = on_cpu.explain(getattr(best, field), explanation.target).probabilities
        assert answer[explanation.target] == pytest.approx(best.probability, abs=1e-4)


@pytest.mark.parametrize("precision", [32, "bf16-mixed"])
def test_the_cpu_accepts_the_devices_images(digit_models, precision):
    on_cpu, on_device = (
        CVC.load(digit_models["cnn"], digit_models["c2c_vae"], accelerator=name, precision=precision)
        for name in ("cpu", "cuda")
    )
    images = torch.rand(4, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    assert_accepted(on_device.explain_many(images), on_cpu, "image")


class Redness(torch.nn.Module):
    """A module, since a function would stay on the CPU."""

    def forward(self, images):
        odds = 500 * ((images[:, 0] - images[:, 1] > 0.3).float().mean(dim=(1, 2)) - 0.01)
        return torch.stack([-odds, odds], dim=1) / 2


@pytest.mark.parametrize("precision", [32, "bf16-mixed"])
def test_the_cpu_accepts_the_devices_photographs(load_regions, precision):
    on_cpu, on_device = (load_regions(Redness(), accelerator=name, precision=precision) for name in ("cpu", "cuda"))
    assert_accepted(on_device.explain_many([scene(0, True), scene(1, False)]), on_cpu, "image")


def test_the_cpu_accepts_the_devices_rows(table_models):
    on_cpu, on_device = (tables.load(**table_models, accelerator=name) for name in ("cpu", "cuda"))
    assert_accepted(on_device.explain_many(tables.loans(4, seed=1).drop(columns="outcome")), on_cpu, "row")
