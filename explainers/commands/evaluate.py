"""`explain.py evaluate`."""

from pathlib import Path

from datamodules.messages import log, require
from datamodules.table_format import TableFormat
from explainers.commands.evaluate_images import image_metrics
from explainers.commands.evaluate_texts import run_metrics, table_metrics
from explainers.commands.flags import Parser
from explainers.commands.image_flags import add_root_flag, add_weights_flags
from explainers.commands.results import ResultsFolder, write_json
from explainers.reports.terminal import show_metrics
from explainers.text.settings import DEFAULT_EMBEDDER, DEFAULT_LANGUAGE_MODEL


def evaluate_parser(program: str) -> Parser:
    parser = Parser(prog=program, description="Measure counterfactuals, and write metrics.json.")
    add = parser.add_argument
    add("results", type=str, help="A folder that --output named, or a table with the columns orig_text and gen_text.")
    add("--judge", type=str | None, help="A second classifier, of any kind that --classifier takes. It adds transfer.")
    add("--classifier", type=str | None, help="The one explained: for a table, or if an image run's has moved.")
    add("--accelerator", choices=["auto", "cpu", "gpu", "cuda", "mps"], default="auto", help="The kind of device.")
    add("--embedder", type=str, default=DEFAULT_EMBEDDER, help="For texts: measures similarity and diversity.")
    add("--language_model", type=str, default=DEFAULT_LANGUAGE_MODEL, help="For texts: measures fluency.")
    add("--train_data", type=str | None, help="For images: the training set, for nn_distance and im1.")
    add_root_flag(parser, None)
    add_weights_flags(parser, "an image judge's")
    parser.add_settings(TableFormat, without=["text_column", "label_column", "id_column"])
    return parser


def main(program: str, arguments: list[str]) -> None:
    flags = evaluate_parser(program).parse_args(arguments)
    path = Path(flags.results).expanduser()
    if path.is_file():
        destination = path.with_name(f"{path.name}.metrics.json")
        metrics, reasons = table_metrics(path, flags)
    else:
        folder = ResultsFolder(path)
        require(
            folder.records.exists() and folder.identity.exists() and folder.config.exists(),
            f"{path} is neither a table nor the --output of explain.py text or image. Check the path.",
        )
        identity, destination = folder.read_identity(), folder.metrics
        measure = image_metrics if identity["subcommand"] == "image" else run_metrics
        metrics, reasons = measure(folder, identity, flags)
    show_metrics(metrics, reasons)
    write_json(destination, metrics)
    log.info("The metrics are in %s.", destination)
