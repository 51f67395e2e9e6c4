"""Writes an image audit's flips as a folder with a sub-folder for each class, for `--data.extra`."""

from pathlib import Path

from datamodules.files.readers import is_table
from datamodules.messages import counted, log, require
from datamodules.vision.source import IMAGE_NAME, image_name
from explainers.image.drawing import as_image
from explainers.image.records import AuditedImage
from explainers.reports.view import Records


def write_class_folder(run: Records[AuditedImage], folder: Path) -> None:
    """Save each variant that flipped under its original's label. Only an earlier export is replaced."""
    require(
        not (folder.is_file() or is_table(folder)),
        f"An image audit's flips go into a folder, and --to {folder} is a file's name.",
    )
    earlier = [path for path in folder.rglob("*") if not path.is_dir()]
    require(
        all(IMAGE_NAME.fullmatch(path.name) and path.parent.parent == folder for path in earlier),
        f"{folder} has files that are no earlier export. Choose another --to.",
    )
    labels = {record.label for record in run.explanations() if record.counterfactuals}
    require(labels, "The audit has no flips, so there is nothing to train on.")
    require(labels - {None}, "A variant gets its image's label, and these have none. Audit a folder for each class.")
    for label in filter(None, labels):
        is_a_name = Path(label).name == label and not label.startswith(".") and "\0" not in label
        require(is_a_name, f'The label "{label}" cannot be the name of a folder. Rename that class.')
    written, unlabelled = set[Path](), 0
    for record in (record for record in run.explanations() if record.counterfactuals):
        if record.label is None:
            unlabelled += len(record.counterfactuals)
            continue
        (folder / record.label).mkdir(parents=True, exist_ok=True)
        for number, found in enumerate(run.load_files(record).counterfactuals):
            written.add(
                path := folder / record.label / image_name(str(record.digest), getattr(found, "check", ""), number)
            )
            as_image(found.image).save(path, compress_level=1)
    for path in {*earlier} - written:
        path.unlink()
    if unlabelled:
        log.warning("Left out %s without a label.", counted(unlabelled, "variant"))
    log.info("%s has %s. Train on them with --data.extra.", folder, counted(len(written), "image"))
