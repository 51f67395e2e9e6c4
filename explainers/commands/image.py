"""`explain.py image`. Models are imported only once the flags and the input are known to be sound."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.image_source import ImageRow, ImageSource
from datamodules.messages import counted, log, require
from datamodules.splits import choose_split
from explainers.commands.flags import settings_of
from explainers.commands.image_files import save_contact_sheet, save_pictures
from explainers.commands.image_flags import image_parser
from explainers.commands.results import ResultsFolder, digest, weights_digest
from explainers.commands.run import run
from explainers.commands.selection import Selection
from explainers.core.hardware import Hardware
from explainers.core.records import ImageExplanation
from explainers.image.settings import PRESETS, ImageSettings

if TYPE_CHECKING:
    import torch

    from explainers.image.explainer import CVC, ImageQuery

_RECONSTRUCTIONS_CHECKED = 100
_WEAK_VAE = 0.8
_PROBES = 8


def main(program: str, arguments: list[str]) -> None:
    parser = image_parser(program)
    flags = parser.parse_with_presets(arguments, PRESETS)
    settings, selection = settings_of(ImageSettings, flags), settings_of(Selection, flags)
    hardware = settings_of(Hardware, flags)
    settings.check_sources(c2c_vae=flags.c2c_vae, gan=flags.gan, train_data=flags.train_data)
    source = ImageSource(flags.input, flags.root)
    rows = source.read(choose_split(source.splits, selection.split, flags.input), selection.needs_labels).rows
    folder = None if flags.output is None else ResultsFolder(flags.output)
    identity: dict[str, Any] = {"subcommand": "image"} | asdict(settings) | selection.identity()
    if folder:
        require(
            not (rows[0].path and folder.path.resolve().is_relative_to(Path(flags.input).expanduser().resolve())),
            f"--output {flags.output} is inside --input, so its pictures would become inputs. Choose a folder outside.",
        )
        identity["input"] = digest(map(_content, rows))
        folder.refuse_another_run(identity)

    from explainers.core.image_classifier import load_image_classifier
    from explainers.image.explainer import CVC, ImageQuery
    from explainers.image.models import MethodModels

    models = MethodModels(settings, flags.c2c_vae, flags.gan, flags.train_data, flags.root)
    classifier = load_image_classifier(
        flags.classifier, hardware, models.domain, flags.labels, flags.architecture, flags.normalize
    )
    selection.check(rows, classifier.classes)
    cvc = CVC(classifier, models.method(classifier), settings)
    if folder:
        identity |= {name: weights_digest(model) for name, model in models.generative.items()}
        identity["train_data"] = models.training and digest([models.training.pixels.numpy().data])
        identity |= {"labels": classifier.classes, "classifier": _classifier_identity(cvc, flags.classifier, rows)}
        folder.refuse_another_run(identity)

    def predict(chunk: list[ImageRow]) -> list[int | None]:
        places, pixels = _readable(cvc, chunk)
        predictions = dict(zip(places, classifier.probabilities(pixels).argmax(dim=1).tolist(), strict=True))
        return [predictions.get(place) for place in range(len(chunk))]

    chosen = selection.choose(rows, classifier.classes, predict, settings.seed)
    _say_how_well_the_vae_reconstructs(cvc, chosen)
    queries = [ImageQuery(row.id, row.open, *selection.aim(row, classifier.classes)) for row in chosen]

    def explain(left: Sequence["ImageQuery"]) -> Iterator[ImageExplanation]:
        try:
            for number, explanation in enumerate(cvc._explain_queries(left), start=len(queries) - len(left)):
                yield save_pictures(folder, explanation, number) if folder else explanation
        finally:
            if folder:
                folder.add_timing(cvc._timing())

    config = parser.stored(flags, ["input", "root", "classifier", "c2c_vae", "gan", "train_data"])
    run(queries, explain, ImageExplanation, folder, identity, config)
    if folder:
        save_contact_sheet(folder)
    else:
        log.warning("No picture was saved. Name a folder for them with --output.")


def _content(row: ImageRow) -> bytes:
    name = ascii((row.id, row.label)).encode()
    with suppress(OSError):  # The run names that file and skips it.
        return name + (row.path.read_bytes() if row.path else b"")
    return name


def _readable(cvc: "CVC", rows: Sequence[ImageRow]) -> tuple[list[int], "torch.Tensor"]:
    """The places of the rows that can be read, and their pixels."""
    import torch

    images = {place: one[None] for place, row in enumerate(rows) if not isinstance(one := cvc._read(row.open), str)}
    return list(images), torch.cat([torch.empty(0, *cvc._classifier.shape, dtype=torch.uint8), *images.values()])


def _classifier_identity(cvc: "CVC", name: str, rows: Sequence[ImageRow]) -> Any:
    classifier = cvc._classifier
    if classifier.network is not None:
        return weights_digest(classifier.network)
    return {"function": name, "answers": classifier.probabilities(_readable(cvc, rows[:_PROBES])[1]).flatten().tolist()}


def _say_how_well_the_vae_reconstructs(cvc: "CVC", rows: Sequence[ImageRow]) -> None:
    from explainers.image.cvc import ClassToClass

    if not isinstance(cvc._method, ClassToClass):
        return
    _, pixels = _readable(cvc, rows[:: max(1, len(rows) // _RECONSTRUCTIONS_CHECKED)][:_RECONSTRUCTIONS_CHECKED])
    if len(pixels):
        kept = cvc._method.kept_by_reconstruction(pixels)
        advice = (
            " That is weak. If results are poor, train the VAE for longer." if kept < _WEAK_VAE * len(pixels) else ""
        )
        share = f"{kept} of {counted(len(pixels), 'image')} ({kept / len(pixels):.0%})"
        log.info("The VAE's reconstruction keeps the class of %s.%s", share, advice)
