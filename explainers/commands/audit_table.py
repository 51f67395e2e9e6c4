"""`explain.py audit --columns`."""

import re
from itertools import pairwise
from typing import TYPE_CHECKING

from datamodules.files.folders import existing_path
from datamodules.tabular.format import FeatureFormat
from explainers.commands.auditing import NO_TARGETS, add_audit_flags, audit_rows
from explainers.commands.flags import Parser, settings_of
from explainers.commands.table import add_table_flags, read_tables
from explainers.core.classes import ClassOptions
from explainers.core.runtime.hardware import Hardware
from explainers.table.kind import TableKind

if TYPE_CHECKING:
    from explainers.table.audit import TableAuditEngine

EXAMPLE = "--classifier model.joblib --input rows.csv --label_column income --columns sex race --output audit/"
_USUAL = "input output classifier columns train_data label_column missing fail_above limit"


def is_meant(arguments: list[str]) -> bool:
    """Whether they have --columns, themselves or in a --config."""
    words = [word for argument in arguments for word in argument.split("=", 1)]
    configs = (existing_path(path) for flag, path in pairwise(words) if flag == "--config")
    texts = (path.read_text(errors="replace") for path in configs if path and path.is_file())
    return "--columns" in words or any(re.search(r"^columns:", text, re.MULTILINE) for text in texts)


def main(program: str, arguments: list[str]) -> None:
    about = "Give some columns of each row their other values, and find where the classifier flips."
    parser = Parser(prog=program, description=about, examples=[EXAMPLE], usual=_USUAL.split())
    parser.add_flag("columns", type=str, nargs="+", required=True, help="The columns that should not matter.")
    about = "The table whose columns and values are used. Default: the input."
    parser.add_flag("train_data", path=True, type=str | None, help=about)
    add_table_flags(parser, without=[*NO_TARGETS, "order"])
    parser.add_flag("seed", type=int, default=0, help="Seeds --sample.")
    add_audit_flags(parser)
    flags = parser.parse_run(arguments, "audit")
    options, (training, rows) = settings_of(ClassOptions, flags), read_tables(flags, flags.train_data)

    def identity() -> dict[str, object]:
        return {"columns": flags.columns, "seed": flags.seed, **options.identity()}

    def load(hardware: Hardware) -> "TableAuditEngine":
        from explainers.table.audit import TableAuditEngine
        from explainers.table.classifiers.classifier import TableClassifier

        engine = TableAuditEngine(TableClassifier(flags.classifier, training, options, hardware), flags.columns)
        engine.classifier.schema.announce()
        engine.reader.conformed(rows.table)
        return engine

    if training.has_header:  # A slip is named before the model loads.
        FeatureFormat().named("columns", flags.columns, training.header)
    audit_rows(parser, flags, TableKind(), rows, identity, load)
