import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from explainers import CVC, UserError
from explainers.image.method import ImageQuery
from explainers.image.regions import alignment
from explainers.image.regions.blending import COLOUR, GRAIN, MARKS, TEXTURE, Blend, Guide, with_marks
from explainers.image.regions.evidence import FeatureEvidence
from explainers.image.regions.geometry import blurred
from explainers.image.regions.library import FeatureModel
from tests.commands import explain, records, refusal
from tests.image.scenes import CLASSES, redness, scene, write_scenes


def as_bytes(picture):
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1)


def class_of(picture):
    return CLASSES[redness(picture[None]).argmax()]


@pytest.mark.parametrize("size", [(48, 48), (90, 40), (33, 70)])
@pytest.mark.parametrize("spotted", [False, True])
def test_a_spot_is_lent_or_covered_and_little_else_changes(regions, scenes, spotted, size):
    explanation = regions.explain(scene(0, spotted, size))
    (found,) = explanation.counterfactuals
    assert found.image.shape == explanation.image.shape == (3, *size[::-1])
    assert class_of(found.image) == explanation.target != explanation.prediction
    assert found.probability == pytest.approx(redness(found.image[None]).max()) and found.probability >= 0.9
    assert found.guide_id and all(
        one.startswith(explanation.target) and (scenes / one).exists() for one in found.lenders
    )
    change = np.abs(np.rint(255 * found.image) - np.rint(255 * explanation.image)).max(axis=0)
    assert np.array_equal(found.mask[0], change > 0)
    assert 0 < found.area == pytest.approx((change > 8).mean()) and found.area < 0.1


def test_the_path_runs_from_the_query_to_the_result_past_the_semifactual(regions):
    explanation = regions.explain(scene(1, True))
    (found,) = explanation.counterfactuals
    steps = np.stack(np.split(found.path, len(found.path_probabilities), axis=2))
    assert np.array_equal(steps[0], explanation.image) and np.array_equal(steps[-1], found.image)
    assert redness(steps)[:, 0] == pytest.approx(found.path_probabilities, abs=1e-6)
    assert found.path_probabilities[-2] < 0.9
    assert class_of(found.semifactual.image) == "spotted"
    assert not np.array_equal(found.semifactual.image, explanation.image)


def test_several_results_come_from_different_guides(regions):
    results = regions.explain(scene(0, False), count=3).counterfactuals
    assert len({found.guide_id for found in results}) == len(results) > 1


def test_neighbours_of_other_sizes_and_other_threads_change_no_result(regions):
    pictures = [scene(0, True), scene(1, False, (60, 40)), scene(2, False), scene(3, True)]
    together = list(regions.explain_many(pictures))
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(regions.explain, pictures))
    for one, other in zip(together, alone, strict=True):
        assert np.array_equal(one.counterfactuals[0].image, other.counterfactuals[0].image)


def test_kept_pixels_never_change_and_rather_than_that_nothing_is_found(regions):
    (free,) = regions.explain(scene(4, False)).counterfactuals
    side = free.mask[..., :24].sum() < free.mask[..., 24:].sum()
    half = np.tile((np.arange(24) >= 12) == side, (24, 1))
    (kept,) = regions.explain(scene(4, False), keep_mask=half).counterfactuals
    assert not np.split(kept.mask, 2, axis=2)[int(side)].any()
    assert regions.explain(scene(4, True), keep_mask=np.ones((48, 48))).status == "not_found"


def test_a_weak_guide_is_followed_most_of_the_way(load_regions):
    (found,) = load_regions(lambda images: 0.2 + 0.6 * redness(images)).explain(scene(0, False)).counterfactuals
    assert 0.75 <= found.probability <= 0.8 and found.area < 0.1


def test_a_class_of_one_image_lends_and_unlabelled_images_are_sorted_by_the_classifier(load_regions, tmp_path):
    labelled = write_scenes(tmp_path / "labelled", counts=(2, 1))
    (tmp_path / "flat").mkdir()
    for path in labelled.glob("*/*.png"):
        shutil.copy(path, tmp_path / "flat" / f"{path.parent.name}-{path.name}")
    (tmp_path / "flat" / "broken.png").write_bytes(b"")
    for folder, lender in ((labelled, "spotted/100.png"), (tmp_path / "flat", "spotted-100.png")):
        assert load_regions(train_data=folder).explain(scene(0, False)).counterfactuals[0].guide_id == lender


def test_features_are_computed_once_and_again_when_an_image_changes(load_regions, tmp_path, monkeypatch):
    folder, seen, patches = write_scenes(tmp_path, (2, 2), first_seed=7), [], FeatureModel.patches
    monkeypatch.setattr(FeatureModel, "patches", lambda self, pictures: seen.append(1) or patches(self, pictures))
    calls = []
    for change in (False, False, True):
        if change:
            scene(9, False).save(folder / "plain" / "7.png")
        load_regions(train_data=folder)
        calls.append(len(seen))
    assert 0 < calls[0] == calls[1] < calls[2]


def test_with_a_size_results_have_it(load_regions):
    assert load_regions(size=32).explain(scene(0, True, (60, 40))).counterfactuals[0].image.shape == (3, 32, 32)


def test_a_turned_and_mirrored_map_is_laid_back_over_its_original(monkeypatch):
    monkeypatch.setattr(alignment, "_STEPS", 30)
    query, other = (
        blurred(torch.randn(8, 28, 28, generator=torch.Generator().manual_seed(seed)), 2) for seed in (0, 1)
    )
    guides = torch.stack([other, query.rot90(1, (1, 2)).flip(2)])
    fits, poses = alignment.best_poses(query, guides)
    errors = (alignment.refined(query, guides, poses).of_maps(guides, 28) - query).square().mean(dim=(1, 2, 3))
    assert fits[1] > 2 * fits[0] and errors[1] < errors[0] / 20


def test_a_guide_of_another_shape_is_not_stretched():
    still = alignment.Warps.rigid(torch.tensor([[0.0, 0, 0, 0, 1]]))
    disc = next(still.of_pixels([as_bytes(scene(0, False, (96, 48)))], torch.zeros(3, 96, 96)))[0, 24:72] < 0.3
    assert math.isclose(disc.any(dim=0).sum(), disc.any(dim=1).sum(), abs_tol=1)


def test_all_layers_give_the_guide_and_marks_alone_keep_the_querys_colour():
    query, guide = as_bytes(scene(0, False)), as_bytes(scene(0, True)) - 25
    blend = Blend(query, guide)
    choices = torch.stack([blend.whole(MARKS, TEXTURE, COLOUR, GRAIN), blend.whole()])
    assert torch.equal(blend.pictures(choices), torch.stack([guide, query]))
    (marked,) = with_marks(query, guide[None])
    assert class_of(marked.numpy() / 255) == "spotted" and (marked.short() - query).median() == 0


def test_a_mixed_guide_has_each_piece_from_the_guide_that_speaks_most_for_the_target():
    def with_spot(place, level):
        pixels = torch.full((3, 56, 56), level, dtype=torch.uint8)
        pixels[0, place : place + 4, place : place + 4] = 250
        return pixels

    def reds(pictures):
        levels = torch.nn.functional.avg_pool2d(torch.stack(pictures).float(), 4).flatten(2).mT
        return torch.stack([levels[..., 0] - levels[..., 1], torch.full(levels.shape[:2], 1e3)], dim=-1)

    query = ImageQuery(torch.full((3, 56, 56), 100, dtype=torch.uint8), 0, 1, 0.0, 0)
    library = SimpleNamespace(model=SimpleNamespace(patches=reds), discriminant=lambda *_: torch.tensor([1.0, 0]))
    adviser = FeatureEvidence(library, query, reds([query.pixels])[0], torch.zeros(1, 14, 14))
    first, second = Guide(with_spot(8, 110), "first"), Guide(with_spot(44, 60), "second")
    mixed = adviser.mixed(first, [second])
    assert (mixed.id, mixed.other_ids) == ("first", ("second",))
    assert (mixed.pixels[0, [10, 46], [10, 46]] > 200).all() and abs(int(mixed.pixels[1].median()) - 110) <= 1
    assert adviser.mixed(first, []) is first
    assert adviser.gain(first)[10, 10] > 2


def test_the_command_saves_masks_and_takes_a_folder_of_keep_masks(photos, tmp_path, capsys):
    (tmp_path / "masks").mkdir()
    top = Image.new("L", (48, 48))
    top.paste(1, (0, 0, 48, 16))
    top.save(tmp_path / "masks" / "100.PNG")
    command = [*photos, "--keep_mask", tmp_path / "masks", "--limit", 2, "--output", tmp_path / "out"]
    explain(*command)
    masked, without = records(tmp_path / "out")
    mask = np.asarray(Image.open(tmp_path / "out" / masked["counterfactuals"][0]["mask"]))
    assert mask.any() and not mask[:16].any()
    assert without["status"] == "skipped" and "no mask for it" in without["reason"]
    top.rotate(90).save(tmp_path / "masks" / "100.PNG")
    assert "another --keep_mask" in refusal(capsys, explain, *command)


def test_without_guides_the_error_explains_both_ways(load_regions):
    with pytest.raises(UserError, match=r"`train_data`.*`c2c_vae`"):
        CVC.load(redness)
    with pytest.raises(UserError, match="cannot obey `keep_mask`"):
        load_regions(method="nearest", keep_mask=np.ones((8, 8)))


@pytest.mark.parametrize("settings", [{"by_regions": True}, {"keep_mask": np.eye(8)}])
def test_a_c2c_vaes_guides_lend_regions_too(load_cvc, digits, predict, settings):
    for explanation in load_cvc().explain_many(digits[:3], **settings):
        (found,) = explanation.counterfactuals
        assert str(predict(found.image[None]).argmax()) == explanation.target
        assert found.area < 1 and not (found.mask * settings.get("keep_mask", 0)).any()
