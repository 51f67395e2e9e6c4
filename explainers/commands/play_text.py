"""`explain.py play text`."""

from typing import TYPE_CHECKING

from datamodules.files.formats import TextFormat
from explainers.commands.flags import settings_of
from explainers.commands.playing import NO_LABELS, play_parser, site_for
from explainers.commands.text import add_search_flags, add_text_flags, load_engine, read_rows
from explainers.core.runtime.hardware import Hardware
from explainers.text.checks.settings import AuditSettings
from explainers.text.settings import PRESETS

if TYPE_CHECKING:
    from explainers.play.server import Site
    from explainers.text.play import TextPlayer

_EXAMPLES = ["--classifier my_model/", "--classifier my_model/ --input reviews.csv --only mistakes"]
_USUAL = "classifier labels text input pair preset count"


def site(program: str, arguments: list[str]) -> "Site":
    parser = play_parser(program, "texts", _EXAMPLES, _USUAL, PRESETS)
    parser.description = f"{parser.description}\n\nFor other inputs: play image --help, and play table --help."
    add_text_flags(parser, without=NO_LABELS)
    add_search_flags(parser)
    parser.add_settings(AuditSettings)
    flags = parser.parse_run(arguments, "play", PRESETS)
    checks = settings_of(AuditSettings, flags)
    sets = checks.read_swaps(settings_of(TextFormat, flags).encoding)
    rows = read_rows(flags) if flags.text or flags.input else []
    pair = flags.pair if flags.pair_column is None else ""

    def load(hardware: Hardware) -> "TextPlayer":
        from explainers.text.checks.engine import TextAuditEngine
        from explainers.text.play import TextPlayer

        engine = load_engine(flags, hardware)
        auditor = TextAuditEngine(engine.parts.classifier, flags.classifier, checks, sets, hardware)
        return TextPlayer(engine, auditor, pair)

    return site_for(flags, rows, load)
