"""`explain.py evaluate`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import yaml
from jsonargparse import Namespace

from datamodules.messages import UserError, log, require
from datamodules.pictures import Shape
from explainers.commands.flags import Parser
from explainers.commands.image_files import searched_images
from explainers.commands.image_flags import add_root_flag, add_weights_flags
from explainers.commands.results import ResultsFolder, weights_digest, write_json
from explainers.core.hardware import Hardware
from explainers.reports.terminal import show_metrics

if TYPE_CHECKING:
    from explainers.core.image_classifier import Domain, ImageClassifier


def evaluate_parser(program: str) -> Parser:
    parser = Parser(prog=program, description="Measure the results of explain.py image, and write metrics.json.")
    add = parser.add_argument
    add("results", type=str, help="A folder that --output named.")
    add("--judge", type=str | None, help="A second classifier, of any kind that --classifier takes. It adds transfer.")
    add_weights_flags(parser, "a judge's")
    add("--train_data", type=str | None, help="The training images, for nn_distance and im1. Default: the run's.")
    add_root_flag(parser, None)
    add("--classifier", type=str | None, help="Where the run's classifier is now, if it has moved.")
    add("--accelerator", choices=["auto", "cpu", "gpu", "cuda", "mps"], default="auto", help="The kind of device.")
    return parser


def main(program: str, arguments: list[str]) -> None:
    flags = evaluate_parser(program).parse_args(arguments)
    folder = ResultsFolder(flags.results)
    require(
        folder.records.exists() and folder.identity.exists() and folder.config.exists(),
        f"{folder.path} is not a results folder. Name one that explain.py wrote with --output.",
    )
    identity = folder.read_identity()
    require(identity["subcommand"] == "image", f"{folder.path} holds texts, and evaluate measures images only.")
    metrics, reasons = _image_metrics(folder, identity, flags)
    write_json(folder.metrics, metrics)
    show_metrics(metrics, reasons)
    log.info("The metrics are in %s.", folder.metrics)


def _image_metrics(
    folder: ResultsFolder, identity: Mapping[str, Any], flags: Namespace
) -> tuple[dict[str, Any], dict[str, str]]:
    from explainers.core.image_classifier import Domain, load_image_classifier
    from explainers.core.training_images import TrainingImages
    from explainers.evaluation.image_metrics import MEASURED, ImageMetrics

    nothing = "No counterfactual was found."
    first = next((one for one in searched_images(folder) if one.counterfactuals), None)
    if first is None:
        metrics = ImageMetrics([], nothing, None, None).of(searched_images(folder), folder.read_timing())
        return metrics, dict.fromkeys(MEASURED, nothing) | dict.fromkeys(
            ("success", "seconds"), "No image was searched."
        )

    config, hardware = yaml.safe_load(folder.config.read_bytes()), Hardware(flags.accelerator)
    domain = Domain(str(folder.path), Shape(*first.image.shape), identity["labels"], lenient=True)
    judge = flags.judge and load_image_classifier(
        flags.judge, hardware, lambda _: domain, None, flags.architecture, flags.normalize, "--judge"
    )
    source = flags.train_data or config.get("train_data")
    training = source and TrainingImages.read(source, flags.root or config["root"], domain.shape)
    classifier = _run_classifier(flags.classifier or config["classifier"], config, identity, domain, hardware)
    evaluation = ImageMetrics(domain.classes, classifier, judge, training)
    return evaluation.of(searched_images(folder), folder.read_timing()), evaluation.reasons


def _run_classifier(
    source: str, config: Mapping[str, Any], identity: Mapping[str, Any], domain: "Domain", hardware: Hardware
) -> "ImageClassifier | str":
    """The network that the run explained, or why it cannot be looked into."""
    from explainers.core.image_classifier import load_image_classifier

    if isinstance(identity["classifier"], dict):
        return "The classifier is a black box."
    unnamed = replace(domain, classes=())
    try:
        found = load_image_classifier(
            source, hardware, lambda _: unnamed, None, config.get("architecture"), config.get("normalize")
        )
    except UserError as error:
        return f"The run's classifier did not load; --classifier says where it is now. {error}"
    if found.network is None or weights_digest(found.network) != identity["classifier"]:
        return f"{source} is not the classifier that the run explained. Name that one with --classifier."
    return found
