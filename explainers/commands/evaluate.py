"""`explain.py evaluate`."""

from datamodules.files.folders import existing_path
from datamodules.files.formats import TextFormat
from datamodules.messages import log
from explainers.commands.flags import Parser, settings_of
from explainers.core.runtime.hardware import Hardware
from explainers.kinds import KINDS, open_results
from explainers.reports.terminal import show_metrics
from explainers.runs.folder import write_json
from explainers.runs.kind import Evaluation
from explainers.runs.presenting import present
from explainers.runs.processes import Processes, ProcessGroup
from explainers.text.evaluation.options import TextEvaluation


def evaluate_parser(program: str) -> Parser:
    parser = Parser(prog=program, description="Measure counterfactuals, and write metrics.json.")
    about = "A folder that --output named, or a table with the columns orig_text and gen_text."
    parser.add_argument("results", type=str, help=about)
    parser.add_settings(Evaluation)
    for kind in KINDS.values():
        parser.add_settings(kind.evaluation)
    parser.add_settings(TextFormat, without=["text_column", "label_column", "id_column", "pair_column"])
    parser.add_settings(Hardware, without=["precision", "batch_size"])
    parser.add_settings(Processes)
    return parser


def main(program: str, arguments: list[str]) -> None:
    flags = evaluate_parser(program).parse_args(arguments)
    path, processes = existing_path(flags.results), settings_of(Processes, flags)
    results = None if path and path.is_file() else open_results(flags.results)
    team = ProcessGroup(processes, Hardware(flags.accelerator, precision=32))
    if results is None:
        assert path is not None
        destination = path.with_name(f"{path.name}.metrics.json")
        measured = settings_of(TextEvaluation, flags).of_table(path, settings_of(TextFormat, flags), team)
    else:
        destination, measured = results.folder.metrics, settings_of(results.kind.evaluation, flags).of(results, team)
    if measured is None:
        return
    show_metrics(measured.metrics, measured.reasons)
    write_json(destination, measured.metrics)
    log.info("The metrics are in %s.", destination)
    if results is not None:
        present(results)
