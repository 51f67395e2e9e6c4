"""`explain.py audit`."""

from typing import TYPE_CHECKING

from datamodules.files.formats import TextFormat
from explainers.commands import audit_table
from explainers.commands.auditing import NO_TARGETS, add_audit_flags, audit_rows
from explainers.commands.flags import Parser, settings_of
from explainers.commands.text import add_text_flags, read_rows, rows_digest
from explainers.core.runtime.hardware import Hardware
from explainers.text.checks.settings import AuditSettings
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.kind import TextKind

if TYPE_CHECKING:
    from explainers.text.checks.engine import TextAuditEngine

_EXAMPLES = [
    '--text "This film was shot in India."',
    "--classifier my_model/ --input texts.csv --checks gender names --fail_above 0.02 --output audit/",
    audit_table.EXAMPLE,
]
_USUAL = "text input output classifier labels text_column checks swaps fail_above limit"


def audit_parser(program: str) -> Parser:
    about = "Change texts in ways that keep their meaning, and find where the classifier flips all the same."
    parser = Parser(prog=program, description=about, examples=_EXAMPLES, usual=_USUAL.split())
    add_text_flags(parser, without=NO_TARGETS)
    parser.add_settings(AuditSettings)
    add_audit_flags(parser)
    return parser


def main(program: str, arguments: list[str]) -> None:
    if audit_table.is_meant(arguments):
        return audit_table.main(program, arguments)
    parser = audit_parser(program)
    flags = parser.parse_run(arguments, "audit")
    settings = settings_of(AuditSettings, flags)
    sets, rows = settings.read_swaps(settings_of(TextFormat, flags).encoding), read_rows(flags)
    options = settings_of(TextClassifierOptions, flags)

    def load(hardware: Hardware) -> "TextAuditEngine":
        from explainers.text.checks.engine import TextAuditEngine
        from lightning_modules.pretrained import quiet_transformers

        quiet_transformers()
        return TextAuditEngine.load(flags.classifier, options, settings, sets, hardware)

    def identity() -> dict[str, object]:
        return {"input": rows_digest(rows), **settings.identity(sets), **options.identity()}

    audit_rows(parser, flags, TextKind(), rows, identity, load)
