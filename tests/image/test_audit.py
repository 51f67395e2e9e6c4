"""The audit of images, its export for training, and the subject that it and `regions` rely on."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from datamodules.images import ImageDataModule
from datamodules.vision.decoding import picture_digest
from explainers import AuditSummary, ImageAudit, UserError, load_results
from explainers.image.checks import TRANSFORMS
from explainers.image.regions.library import FeatureModel
from explainers.image.subject import subject_mask
from tests.browsing import browser, contents, examples_of_each_count, page, sticking_out  # noqa: F401
from tests.commands import explain, records, refusal
from tests.image.scenes import CLASSES, by_greenness, redness, scene, write_scenes


def spotted_if_dark(images):
    spotted = np.maximum(redness(images)[:, 1], 0.9 * (images[:, 1].max(axis=(1, 2)) < 0.45))
    return np.stack([1 - spotted, spotted], axis=1)


@pytest.fixture(autouse=True)
def discs_as_subjects(monkeypatch, tmp_path_factory):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path_factory.mktemp("assets")))
    monkeypatch.setattr(FeatureModel, "patches", by_greenness)


def pixels_of(picture):
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1)


def mask_of(picture):
    return subject_mask(pixels_of(picture), by_greenness(None, [pixels_of(picture)])[0])


@pytest.mark.parametrize("size", [(96, 96), (150, 90)])
def test_a_subject_is_outlined_more_finely_than_its_patches(size):
    picture = scene(0, True, size)
    red, green, _ = pixels_of(picture).int()
    assert (mask_of(picture) != ((green - red).abs() > 50)).float().mean() < 0.01


def test_a_texture_has_no_subject():
    noise = np.random.default_rng(0).integers(0, 256, (96, 96, 3), dtype=np.uint8)
    assert mask_of(Image.fromarray(noise)) is None and mask_of(Image.new("RGB", (96, 96), "green")) is None


@pytest.mark.parametrize("shape", [(3, 64, 48), (1, 8, 8)])
def test_each_transform_keeps_the_shape_and_changes_little(shape):
    pixels = pixels_of(scene(0, True).resize(shape[:0:-1]))[: shape[0]]
    for name, transform in TRANSFORMS.items():
        for _, image in transform(pixels, 0):
            assert (image.shape, image.dtype) == (pixels.shape, torch.uint8)
            assert (image.float() - pixels).abs().mean() < 40, name


def on_blue(images):
    """Spotted if the top corner is blue, whatever the disc has."""
    is_blue = images[:, 2, :4, :4].mean(axis=(1, 2)) - images[:, 0, :4, :4].mean(axis=(1, 2)) > 0.2
    return np.where(is_blue[:, None], [0.1, 0.9], [0.9, 0.1])


@pytest.fixture(scope="module")
def tinted(tmp_path_factory):
    """The spotted discs lie on blue."""
    folder = write_scenes(tmp_path_factory.mktemp("tinted"), (5, 5))
    for path in folder.glob("spotted/*"):
        ImageDraw.floodfill(picture := Image.open(path), (0, 0), (40, 60, 200), thresh=45)
        picture.save(path)
    return folder


@pytest.fixture
def audit(tinted, feature_model):
    return lambda model, *flags: explain(
        "audit", "--classifier", model, "--input", tinted, "--feature_model", feature_model, *flags
    )


def test_a_background_shortcut_heads_the_page_and_its_control_does_not_count(audit, tmp_path, browser, page):  # noqa: F811
    with pytest.raises(SystemExit, match="1"):
        audit(f"{__name__}:on_blue", "--output", tmp_path, "--fail_above", 0.5)
    checks = json.loads((tmp_path / "audit.json").read_text())["checks"]
    assert (checks["background"]["rate"], checks["background"]["control"]["rate"], checks["blur"]["rate"]) == (1, 0, 0)
    assert len(list((tmp_path / "images").iterdir())) == 10 + 3 * 10
    for record in load_results(tmp_path):
        for found in record.counterfactuals:
            assert CLASSES[on_blue(found.image[None]).argmax()] == found.prediction == found.value != record.label
            assert np.array_equal(found.image[:, 20:28, 20:28], record.image[:, 20:28, 20:28])
    find = page(tmp_path / "report.html", width=390)
    assert contents(find("#leading-check")) == ["background"] and not sticking_out(browser, 390)
    assert len(examples_of_each_count(browser)["10 images given the control of “background”"]) == 10


class Lopsided(torch.nn.Module):
    """Its code, and not its weights, says whether it looks at the left half alone."""

    columns = 48

    def forward(self, images):
        brightness = images[..., : self.columns].mean(dim=(1, 2, 3)) - images.mean(dim=(1, 2, 3))
        return torch.stack([brightness * 0 + 1e-4, brightness], dim=1) * 1000


lopsided = Lopsided()


def test_a_gate_asks_a_module_again_whose_code_may_have_changed(audit, tmp_path, monkeypatch):
    flags = ["--labels", *CLASSES, "--activation", "softmax", "--checks", "mirror", "--fail_above", 0]
    audit(f"{__name__}:lopsided", *flags, "--output", tmp_path)
    monkeypatch.setattr(Lopsided, "columns", 24)
    with pytest.raises(SystemExit, match="1"):
        audit(f"{__name__}:lopsided", *flags, "--output", tmp_path)


def test_in_python_the_inputs_lend_their_backgrounds_and_a_fair_model_holds(tinted, feature_model):
    paths = sorted(tinted.glob("*/*"))
    load = partial(ImageAudit.load, labels=CLASSES, checks=["background"], feature_model=feature_model)
    fair = list(load(redness).audit_many(iter(paths), [path.parent.name for path in paths]))
    assert AuditSummary(fair).checks["background"].figures()["rate"] == 0
    assert AuditSummary(load(on_blue).audit_many(paths)).checks["background"].rate == 1
    assert load(on_blue, train_data=tinted).audit(paths[0]).status == "found"
    assert AuditSummary([load(on_blue).audit(paths[0])]).failures(0.5) == ["background"]
    with pytest.raises(UserError, match="another one"):
        AuditSummary(load(redness).audit_many(paths[::-1], [path.parent.name for path in paths]), baseline=fair)


def test_flips_are_exported_as_a_class_folder_and_trained_on_without_a_leak(audit, tinted, tmp_path, capsys):
    audit(f"{__name__}:on_blue", "--checks", "background", "--limit", 3, "--output", tmp_path / "out")
    for _ in range(2):
        explain("export", tmp_path / "out", "--for_training", "--to", extra := tmp_path / "extra")
    assert [path.parent.name for path in extra.glob("*/*")] == ["plain"] * 9
    originals = {picture_digest(Image.open(path)) for path in sorted(tinted.glob("plain/*"))[:3]}
    sizes = []
    for seed in range(6):
        data = ImageDataModule(
            str(tinted), size=(48, 48), augment=seed % 2, validation_share=0.4, split_seed=seed, extra=str(extra)
        )
        data.setup("fit")
        held_out = {
            picture_digest(Image.fromarray(image.permute(1, 2, 0).numpy())) for image, _ in data.datasets["validation"]
        }
        assert held_out and held_out.isdisjoint(originals)
        assert next(iter(data.train_dataloader()))[0].shape == (64, 3, 48, 48)
        sizes.append((len(data.datasets["train"]) + len(held_out), len(held_out)))
    assert {total for total, _ in sizes} == {19} and min(size for _, size in sizes) < 4
    shutil.copytree(extra, (exports := tmp_path / "exports") / "first")
    for taken in (tinted, exports):
        assert "no earlier export" in refusal(
            capsys, explain, "export", tmp_path / "out", "--for_training", "--to", taken
        )
    assert "a folder" in refusal(
        capsys, explain, "export", tmp_path / "out", "--for_training", "--to", tmp_path / "a.csv"
    )


def test_an_export_gives_every_class_the_same_share_of_a_change(audit, tinted, tmp_path):
    audit(f"{__name__}:spotted_if_dark", "--checks", "brightness", "--output", tmp_path / "out")
    flipped = [record for record in records(tmp_path / "out") if record["counterfactuals"]]
    assert {record["label"] for record in flipped} == {"plain"}
    explain("export", tmp_path / "out", "--for_training", "--to", extra := tmp_path / "extra")
    flips = [found["value"] for record in flipped for found in record["counterfactuals"]]
    for label in ("plain", "spotted"):
        originals = {picture_digest(picture): picture for picture in map(Image.open, tinted.glob(f"{label}/*"))}
        ratios = [np.mean(Image.open(path)) / np.mean(originals[path.name[:16]]) for path in extra.glob(f"{label}/*")]
        assert sorted(f"{round((ratio - 1) * 20) / 20:+.0%}" for ratio in ratios) == sorted(flips)


def test_flips_of_the_test_split_are_not_trained_on(tinted, tmp_path):
    write_scenes(tmp_path / "photos" / "train", first_seed=500)
    (tmp_path / "photos" / "test").symlink_to(tinted)
    data = ImageDataModule(str(tmp_path / "photos"), extra=str(tinted))
    with pytest.raises(UserError, match="made from the test split"):
        data.setup("fit")


def test_regions_keeps_the_background_unless_the_flip_needs_it(load_regions, tinted):
    def sure_on_blue(images):
        """The spot decides, and a blue background only adds confidence."""
        spotted = 0.1 + 0.6 * redness(images)[:, 1] + 0.29 * (on_blue(images)[:, 1] > 0.5) * redness(images)[:, 1]
        return np.stack([1 - spotted, spotted], axis=1)

    query = scene(7, False)
    (kept,) = load_regions(sure_on_blue, train_data=tinted).explain(query).counterfactuals
    (needed,) = load_regions(on_blue, train_data=tinted).explain(query).counterfactuals
    assert kept.background_area == 0 < kept.area and 0.3 < kept.subject_area < 0.4
    assert not (kept.mask[0].astype(bool) & ~mask_of(query).numpy()).any()
    assert needed.background_area > 0.9 * needed.area


@pytest.mark.parametrize(("side", "has_subject"), [(32, False), (40, True)])
def test_regions_looks_for_no_subject_in_a_thumbnail(regions, side, has_subject):
    (found,) = regions.explain(scene(0, False, (side, side))).counterfactuals
    assert (found.subject_area is not None) == has_subject


def test_regions_says_when_there_is_no_subject(regions):
    explanation = regions.explain(Image.new("RGB", (48, 48), "grey"))
    assert explanation.counterfactuals[0].background_area is None and "no clear subject" in str(explanation)
