"""A record's probabilities are the model's own, called as its library's docs call it."""

import numpy as np
import pytest
import torch
from PIL import Image

from explainers import CVC
from lightning_modules.image_classifier import ImageClassifier
from tests.commands import fit
from tests.models import image_kinds, text_kinds

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Each class is noise in one colour."""
    folder, draw = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for colour, name in enumerate(image_kinds.CLASSES):
        (folder / name).mkdir()
        for number in range(3):
            pixels = draw.integers(80, size=(image_kinds.SIDE, image_kinds.SIDE, 3)) + 170 * np.eye(3)[colour]
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.png")
    return folder


def as_saved(image):
    return Image.fromarray(np.rint(image * 255).astype(np.uint8).transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("input", "name"),
    [*(("text", name) for name in text_kinds.KINDS), *(("image", name) for name in image_kinds.KINDS)],
)
def test_a_record_has_the_models_own_probabilities(input, name, tmp_path, load, pictures):
    if input == "text":
        kind = text_kinds.KINDS[name](tmp_path)
        record = load(kind.source, early_stop=8, margin=0.001, count=1, **kind.options).explain(
            kind.text, pair=kind.pair
        )
        original, *found = [one.text for one in (record, *record.counterfactuals)]
    else:
        kind = image_kinds.KINDS[name](tmp_path)
        cvc = CVC.load(kind.source, method="nearest", train_data=pictures, accelerator="cpu", **kind.options)
        record = cvc.explain(pictures / "leaf" / "0.png")
        original, *found = [as_saved(one.image) for one in (record, *record.counterfactuals)]

    with torch.no_grad():
        own, *changed = map(kind.own, [original, *found])
    assert record.status != "skipped"
    assert record.probabilities == pytest.approx(own, abs=1e-4)
    reached = [one.probability for one in record.counterfactuals]
    assert reached == pytest.approx([answer[record.target] for answer in changed], abs=1e-4)


def test_a_trained_image_classifier_in_memory_keeps_its_class_names(pictures, tmp_path):
    checkpoint = fit("image_classifier", pictures, tmp_path, "--trainer.max_steps=1")
    in_memory, from_file = (
        CVC.load(source, method=lambda *_: [], accelerator="cpu")
        for source in (ImageClassifier.load(checkpoint), checkpoint)
    )
    assert in_memory.classes == from_file.classes == sorted(image_kinds.CLASSES)
