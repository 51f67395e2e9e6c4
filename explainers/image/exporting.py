"""Writes an image audit's flips as a folder with a sub-folder for each class, for `--data.extra`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from PIL import Image

from datamodules.files.readers import is_table
from datamodules.messages import counted, log, require
from datamodules.vision.decoding import to_levels, to_picture
from datamodules.vision.source import IMAGE_NAME, image_name
from explainers.image.checks import TRANSFORMS
from explainers.image.drawing import as_image
from explainers.image.records import AuditedImage
from explainers.reports.view import Records

_Change = tuple[str, str]
"""A check, and one of the values that it tries."""


def write_class_folder(run: Records[AuditedImage], folder: Path) -> None:
    """Save the variants that flipped, and those that balance them, under their originals' labels.

    Only an earlier export is replaced.
    """
    require(
        not (folder.is_file() or is_table(folder)),
        f"An image audit's flips go into a folder, and --to {folder} is a file's name.",
    )
    earlier = [path for path in folder.rglob("*") if not path.is_dir()]
    require(
        all(IMAGE_NAME.fullmatch(path.name) and path.parent.parent == folder for path in earlier),
        f"{folder} has files that are no earlier export. Choose another --to.",
    )
    seen = {(record.label, bool(record.counterfactuals)) for record in run.explanations()}
    labels = {label for label, flipped in seen if flipped}
    require(labels, "The audit has no flips, so there is nothing to train on.")
    require(labels - {None}, "A variant gets its image's label, and these have none. Audit a folder for each class.")
    for label in filter(None, {label for label, _ in seen}):
        is_a_name = Path(label).name == label and not label.startswith(".") and "\0" not in label
        require(is_a_name, f'The label "{label}" cannot be the name of a folder. Rename that class.')
    written, flips, unlabelled, balancing = set[Path](), 0, 0, _balancing_changes(run)
    for place, record in enumerate(run.explanations()):
        if record.label is None:
            unlabelled += len(record.counterfactuals)
        elif record.counterfactuals or place in balancing:
            (folder / record.label).mkdir(parents=True, exist_ok=True)
            flips += len(record.counterfactuals)
            for number, (check, image) in enumerate(_variants(run.load_files(record), balancing.get(place, []))):
                written.add(path := folder / record.label / image_name(str(record.digest), check, number))
                image.save(path, compress_level=1)
    for path in {*earlier} - written:
        path.unlink()
    if unlabelled:
        log.warning("Left out %s without a label.", counted(unlabelled, "variant"))
    if balancing:
        held = counted(len(written) - flips, "variant")
        log.info("Added %s that held, so that no class has more of a change than another.", held)
    log.info("%s has %s. Train on them with --data.extra.", folder, counted(len(written), "image"))


def _balancing_changes(run: Records[AuditedImage]) -> dict[int, list[_Change]]:
    """The variants that held and are exported too, by their record's place.

    From flips alone a model learns that blur, say, rules out the classes that never flipped. So each change is made to
    the same share of every class, and the images that came nearest to flipping fill it up.
    """
    trials: dict[_Change, dict[str, list[tuple[bool, float, int]]]] = defaultdict(lambda: defaultdict(list))
    for place, record in enumerate(run.explanations()):
        for check in TRANSFORMS if record.label else ():
            for trial in record.checks.get(check, ()):
                trials[check, trial.value][str(record.label)].append((not trial.flipped, trial.shift, place))
    balancing = defaultdict(list)
    for change, classes in trials.items():
        share = max(fmean(not held for held, *_ in tried) for tried in classes.values())
        for tried in classes.values():
            for held, _, place in sorted(tried)[: round(share * len(tried))]:
                if held:
                    balancing[place].append(change)
    return balancing


def _variants(record: AuditedImage, changes: list[_Change]) -> Iterator[tuple[str, Image.Image]]:
    """The check and the image of each of a record's flips, and of each further change."""
    import torch

    for found in record.counterfactuals:
        yield getattr(found, "check", ""), as_image(found.image)
    pixels, seed = torch.from_numpy(to_levels(record.image)), int(str(record.digest), 16)
    made = {check: dict(TRANSFORMS[check](pixels, seed)) for check in dict(changes)}
    for check, value in changes:
        yield check, to_picture(made[check][value].numpy())
