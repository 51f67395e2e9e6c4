"""`explain.py play table`."""

from typing import TYPE_CHECKING

from datamodules.tabular.format import FeatureFormat
from explainers.commands.flags import settings_of
from explainers.commands.playing import NO_LABELS, play_parser, site_for
from explainers.commands.table import read_tables
from explainers.core.classes import ClassOptions
from explainers.core.runtime.hardware import Hardware
from explainers.runs.selection import Selection
from explainers.table.settings import TableSettings, TableSources

if TYPE_CHECKING:
    from explainers.play.server import Site
    from explainers.table.play import TablePlayer

_EXAMPLES = ["--classifier model.joblib --train_data train.csv --label_column income --columns sex race"]
_USUAL = "classifier train_data label_column missing input keep range only_up only_down columns count"


def site(program: str, arguments: list[str]) -> "Site":
    parser = play_parser(program, "a table's rows", _EXAMPLES, _USUAL)
    parser.add_flag("classifier", type=str, required=True, help="As for explain.py table.")
    parser.add_flag("input", type=str | None, help="Rows that the page offers as examples. Default: --train_data.")
    parser.add_flag("columns", type=str, nargs="+", default=[], help="Those that an audit swaps. Default: all.")
    for group in (ClassOptions, FeatureFormat, Selection, TableSources, Hardware, TableSettings):
        parser.add_settings(group, without=[*NO_LABELS, "precision"])
    flags = parser.parse_args(arguments)
    options, sources = settings_of(ClassOptions, flags), settings_of(TableSources, flags)
    settings, flags.input = settings_of(TableSettings, flags), flags.input or sources.train_data
    training, rows = read_tables(flags, sources.train_data)

    def load(hardware: Hardware) -> "TablePlayer":
        from explainers.table.audit import TableAuditEngine
        from explainers.table.engine import TableEngine
        from explainers.table.play import TablePlayer

        engine = TableEngine(flags.classifier, training, options, sources, settings, hardware)
        engine.reader.conformed(rows.table)
        return TablePlayer(engine, TableAuditEngine(engine.classifier, flags.columns or engine.schema.names))

    return site_for(flags, rows, load)
