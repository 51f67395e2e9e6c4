"""`explain.py table`, which explains a classifier of a table's rows."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from jsonargparse import Namespace

from datamodules.splits import choose_split
from datamodules.tabular.format import FeatureFormat
from explainers.commands.explaining import explain_rows
from explainers.commands.flags import Parser, settings_of
from explainers.core.classes import ClassOptions
from explainers.core.runtime.hardware import Hardware
from explainers.runs.processes import Processes
from explainers.runs.selection import Selection
from explainers.table.kind import TableKind
from explainers.table.settings import TableSettings, TableSources

if TYPE_CHECKING:
    from datamodules.tabular.rows import RawRows
    from explainers.table.engine import TableEngine
    from explainers.table.rows import TableRows

_EXAMPLES = [
    "--classifier model.joblib --train_data train.csv --label_column income --input rows.csv --output out/",
    "--classifier model.py:predict --train_data train.csv --input rows.csv --keep age sex --range hours=20:60",
]
_USUAL = "input output classifier train_data label_column missing keep range only_up only_down rule target count limit"


def add_table_flags(parser: Parser, without: Sequence[str] = ()) -> None:
    """Add the flags for the input and the classifier, which `audit` shares."""
    sources = "A table, a folder of train.* and test.* tables, or a Hub id."
    parser.add_flag("input", path=True, type=str, required=True, help=sources)
    kinds = "A checkpoint, a .joblib or .skops file, a file of XGBoost or LightGBM, or module:function."
    parser.add_flag("classifier", path=True, type=str, required=True, help=kinds)
    for settings in (ClassOptions, FeatureFormat, Selection):
        parser.add_settings(settings, without)


def read_tables(flags: Namespace, train_data: str | None) -> "tuple[RawRows, TableRows]":
    """The training data and the rows of --input. Without `train_data`, the input is also the training data."""
    from datamodules.tabular.source import FeatureSource, training_rows
    from explainers.table.rows import TableRows

    table_format = settings_of(FeatureFormat, flags)
    training = training_rows(train_data, table_format) if train_data else None
    source = FeatureSource(flags.input, table_format, training.header if training else ())
    table = source.read(choose_split(source.splits, flags.split, flags.input))
    # An input without a header gets the training data's column names. A narrower one does not, since it may have just
    # the columns that the classifier takes.
    if training and training.has_header and not table.has_header and len(table.header) >= len(training.features()):
        table = table.with_header(training.header, training.features())
    return training or table, TableRows(table)


def table_parser(program: str) -> Parser:
    about = "Find the fewest changes to each row of a table that flip a classifier."
    parser = Parser(prog=program, description=about, examples=_EXAMPLES, usual=_USUAL.split())
    add_flags(parser)
    return parser


def add_flags(parser: Parser) -> None:
    parser.add_run_flags()
    add_table_flags(parser)
    for settings in (TableSources, Hardware, Processes, TableSettings):
        parser.add_settings(settings, without=["precision"])


def load_engine(flags: Namespace, training: "RawRows", rows: "TableRows", hardware: Hardware) -> "TableEngine":
    from explainers.table.engine import TableEngine

    options, sources = settings_of(ClassOptions, flags), settings_of(TableSources, flags)
    engine = TableEngine(flags.classifier, training, options, sources, settings_of(TableSettings, flags), hardware)
    engine.predictor.in_schema(rows.table)  # These report wrong columns before any row is explained.
    for row in rows[:1]:
        engine.blank_record(row)
    return engine


def main(program: str, arguments: list[str]) -> None:
    parser = table_parser(program)
    flags = parser.parse_run(arguments, "table")
    settings, sources = settings_of(TableSettings, flags), settings_of(TableSources, flags)
    options = settings_of(ClassOptions, flags)
    training, rows = read_tables(flags, sources.train_data)

    def identity() -> dict[str, object]:
        return {
            "subcommand": "table",
            **asdict(settings),
            "order": flags.order,
            "one_hot": flags.one_hot,
            **options.identity(),
        }

    explain_rows(parser, flags, TableKind(), rows, identity, partial(load_engine, flags, training, rows))
