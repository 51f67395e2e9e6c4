"""`explain.py compare`, which gives a run's originals and counterfactuals to another model."""

from pathlib import Path

from datamodules.messages import log, printable
from explainers.commands.flags import Parser, settings_of
from explainers.core.runtime.hardware import Hardware
from explainers.kinds import KINDS, open_results
from explainers.runs.comparing import check_destination, compare, save_comparison
from explainers.runs.processes import Processes, ProcessGroup

_INHERITED_FLAGS = ("focus", "threshold", "pair_last")
"""The flags that describe the task and not one model, so that the new model inherits them from the run."""


def compare_parser(program: str) -> Parser:
    about = "Give a run's originals and counterfactuals to another model, and show which of them still flip it."
    parser = Parser(prog=program, description=about)
    parser.add_argument("results", type=str, help="A folder that --output named.")
    parser.add_flag("classifier", type=str, required=True, help="The new model, of any kind that the run's could be.")
    parser.add_flag("output", type=str | None, help="A folder for the report and comparison.json.")
    for kind in KINDS.values():
        parser.add_settings(kind.classifier_options)
    parser.add_settings(Hardware, without=["precision", "batch_size"])
    parser.add_settings(Processes)
    return parser


def main(program: str, arguments: list[str]) -> None:
    parser = compare_parser(program)
    results = open_results(parser.parse_args(arguments).results)
    config = results.folder.read_config()
    inherited = {
        name: config[name] for name in _INHERITED_FLAGS if config.get(name) is not None and config[name] is not False
    }
    parser.set_defaults(inherited)
    flags = parser.parse_args(arguments)
    for name in (name for name, value in inherited.items() if flags[name] == value):
        log.info("As in the run, --%s is %s.", name, flags[name])
    if destination := flags.output and Path(flags.output).expanduser():
        check_destination(destination)
    kind, group = results.kind, ProcessGroup(settings_of(Processes, flags), Hardware(flags.accelerator, precision=32))
    model = kind.compared_model(flags.classifier, settings_of(kind.classifier_options, flags), results, group.hardware)
    if comparison := compare(results, model, flags.classifier, group):
        print(printable(str(comparison)))
        for warning in comparison.warnings:
            log.warning("%s", warning)
        if destination:
            save_comparison(comparison, destination)
