"""`explain.py precedents`, which finds the training rows behind a results folder's predictions."""

from dataclasses import fields

from datamodules.messages import printable, require
from explainers.commands.flags import Parser, settings_of
from explainers.core.runtime.hardware import Hardware
from explainers.kinds import KINDS, open_results
from explainers.runs.folder import refuse_overwriting
from explainers.runs.kind import TrainingSource
from explainers.runs.precedents import classes_of, find_precedents, summary_in_words
from explainers.runs.presenting import write_reports
from lightning_modules.training.shared_files import locked

_ABOUT = """Show the training rows that are most like each input, and rank those whose labels are worth a review.
This puts training rows into the folder and its report."""
_OF_THE_MODEL = ["drop", "categorical", "order", "one_hot"]
"""The fields of a table's format that the records settle."""


def precedents_parser(program: str) -> Parser:
    usual = ["train_data", "text_column", "label_column", "id_column"]
    parser = Parser(prog=program, description=_ABOUT, examples=["out/ --train_data train.csv"], usual=usual)
    parser.add_argument("results", type=str, help="A folder that --output named.")
    parser.add_settings(TrainingSource)
    for kind in KINDS.values():
        parser.add_settings(kind.training_source)
        parser.add_settings(kind.training_source.layout, without=_OF_THE_MODEL)
    parser.add_settings(Hardware, without=["batch_size"])
    return parser


def main(program: str, arguments: list[str]) -> None:
    parser = precedents_parser(program)
    results = open_results(parser.parse_args(arguments).results)
    folder, config, source_type = results.folder, results.folder.read_config(), results.kind.training_source
    classes_of(results)
    names = {field.name for settings in (source_type, source_type.layout) for field in fields(settings)}
    parser.set_defaults({name: config[name] for name in names - {*_OF_THE_MODEL} if config.get(name) is not None})
    flags = parser.parse_args(arguments)
    require(flags.train_data, "Name what the classifier was trained on with --train_data.")
    read = [*results.kind.files_of(flags.train_data), *results.files_read()] if folder.suspects.exists() else []
    refuse_overwriting([folder.suspects], read, "name for it")
    with locked(folder.path, "folder"):
        layout, hardware = settings_of(source_type.layout, flags), settings_of(Hardware, flags)
        training = settings_of(source_type, flags).read(results, layout, hardware)
        summary = find_precedents(results, training, flags.train_data)
        print(printable(summary_in_words(summary, results.kind.view.noun)))
        write_reports(results)
