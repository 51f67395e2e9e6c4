"""`explain.py evaluate`, which measures the counterfactuals of a results folder or of another tool's table."""

from datamodules.files.folders import existing_path
from datamodules.files.formats import TextFormat
from datamodules.messages import listed, log, require
from explainers.commands.flags import Parser, settings_of
from explainers.core.runtime.hardware import Hardware
from explainers.kinds import KINDS, open_results
from explainers.reports.terminal import show_metrics
from explainers.runs.evaluating import evaluate
from explainers.runs.kind import Evaluation
from explainers.runs.presenting import write_reports
from explainers.runs.processes import Processes, ProcessGroup
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.evaluation.options import TextEvaluation
from lightning_modules.training.shared_files import write_json


def evaluate_parser(program: str) -> Parser:
    parser = Parser(prog=program, description="Measure counterfactuals, and write metrics.json.")
    about = "A folder that --output named, or a table with the columns orig_text and gen_text."
    parser.add_argument("results", type=str, help=about)
    parser.add_settings(Evaluation)
    for kind in KINDS.values():
        parser.add_settings(kind.evaluation)
    group = parser.add_argument_group("For another tool's table, as in explain.py text")
    parser.add_flag("labels", group, type=str, nargs="+", help="The class names of --classifier, in order.")
    parser.add_flag("focus", group, type=str | None, help="The explained label, of a multi-label --classifier.")
    parser.add_flag("threshold", group, type=float | None, help="The probability from which the second class wins.")
    parser.add_settings(TextFormat, without=["text_column", "label_column", "id_column", "pair_column"])
    parser.add_settings(Hardware, without=["precision", "batch_size"])
    parser.add_settings(Processes)
    return parser


def main(program: str, arguments: list[str]) -> None:
    flags = evaluate_parser(program).parse_args(arguments)
    path, processes = existing_path(flags.results), settings_of(Processes, flags)
    results = None if path and path.is_file() else open_results(flags.results)
    options = settings_of(TextClassifierOptions, flags)
    if given := [f"--{name}" for name in ("labels", "focus", "threshold") if flags[name] is not None]:
        require(results is None, f"Leave out {listed(given)}. A folder is evaluated with the settings of its own run.")
        require(flags.classifier, f"Name the --classifier that {listed(given)} should apply to.")
    group = ProcessGroup(processes, Hardware(flags.accelerator, precision=32))
    if results is None:
        assert path is not None
        destination = path.with_name(f"{path.name}.metrics.json")
        measured = settings_of(TextEvaluation, flags).of_table(path, settings_of(TextFormat, flags), options, group)
    else:
        destination = results.folder.metrics
        measured = evaluate(results, settings_of(results.kind.evaluation, flags), group)
    if measured is None:
        return
    write_json(destination, measured.metrics)
    print(measured.in_words, end="\n\n")
    show_metrics(measured.metrics, measured.reasons)
    log.info("The metrics are in %s.", destination)
    if results is not None:
        write_reports(results)
