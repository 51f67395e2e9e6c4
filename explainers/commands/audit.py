"""`explain.py audit`, for every kind of input: its flags and its run."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from jsonargparse import Namespace

from datamodules.files.folders import existing_path
from datamodules.files.formats import TextFormat
from datamodules.labels import name_key
from datamodules.messages import require
from datamodules.tabular.format import FeatureFormat
from datamodules.vision.decoding import ImageFormat
from datamodules.vision.source import holds_only_pictures
from explainers.audit.summary import AuditSummary
from explainers.commands import image, table, text
from explainers.commands.explaining import explain_rows
from explainers.commands.flags import Parser, named_kind, settings_of
from explainers.core.classes import ClassOptions
from explainers.core.records import Explained, Row
from explainers.core.runtime.hardware import Hardware
from explainers.image.checks import ImageAuditSettings
from explainers.image.kind import ImageAuditKind
from explainers.image.settings import ImageClassifierOptions
from explainers.kinds import KINDS, open_results
from explainers.runs.gating import Gates, check_baseline, write_audit_reports
from explainers.runs.kind import AnyAuditEngine, Kind
from explainers.runs.processes import Processes
from explainers.runs.selection import Selection
from explainers.table.kind import TableAuditKind
from explainers.text.checks.settings import AuditSettings
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.kind import TextAuditKind

_TARGET_FIELDS = ["target", "target_from_label"]
"""The fields of `Selection` that an audit has no flags for."""
_TEXT_EXAMPLES = [
    '--text "This film was shot in India."',
    "--classifier my_model/ --input texts.csv --checks gender names --fail_above 0.02 --output audit/",
]
_IMAGE_EXAMPLE = "--classifier my_vit/ --input photos/ --checks blur jpeg background --output audit/"
_TABLE_EXAMPLE = "--classifier model.joblib --input rows.csv --label_column income --columns sex race --output audit/"


def main(program: str, arguments: list[str]) -> None:
    kind, program, arguments = audited_kind(program, arguments)
    {"text": _audit_texts, "image": _audit_images, "table": _audit_table}[kind](program, arguments)


def audited_kind(program: str, arguments: list[str]) -> tuple[str, str, list[str]]:
    """The kind of input to audit, the program's name and the remaining arguments, as `named_kind` gives them.

    If no kind is named, --columns means a table, also within a --config. An --input of pictures means images.
    Otherwise texts are audited.
    """
    kind, program, arguments = named_kind(program, arguments, KINDS)
    if kind is not None:
        return kind, program, arguments
    words = [word for argument in arguments for word in argument.split("=", 1)]
    configs = (existing_path(path) for flag, path in pairwise(words) if flag == "--config")
    texts = (path.read_text(errors="replace") for path in configs if path and path.is_file())
    has_columns = "--columns" in words or any(re.search(r"^columns:", config, re.MULTILINE) for config in texts)
    has_pictures = any(flag == "--input" and holds_only_pictures(path) for flag, path in pairwise(words))
    return "table" if has_columns else "image" if has_pictures else "text", program, arguments


def add_text_audit_flags(parser: Parser) -> None:
    text.add_text_flags(parser, without=_TARGET_FIELDS)
    parser.add_settings(AuditSettings)
    _add_gate_flags(parser)


def add_table_audit_flags(parser: Parser) -> None:
    parser.add_flag("columns", type=str, nargs="+", required=True, help="The columns that should not matter.")
    about = "The table whose columns and values are used. Default: the input."
    parser.add_flag("train_data", path=True, type=str | None, help=about)
    table.add_table_flags(parser, without=[*_TARGET_FIELDS, "order"])
    parser.add_flag("seed", type=int, default=0, help="The seed of --sample.")
    _add_gate_flags(parser)


def add_image_audit_flags(parser: Parser) -> None:
    image.add_image_flags(parser)
    for settings in (ImageClassifierOptions, ImageAuditSettings, Selection, ImageFormat):
        parser.add_settings(settings, without=_TARGET_FIELDS)
    _add_gate_flags(parser)


def _add_gate_flags(parser: Parser) -> None:
    parser.add_run_flags()
    for settings in (Gates, Hardware, Processes):
        parser.add_settings(settings, without=["precision"])


def _audit_texts(program: str, arguments: list[str]) -> None:
    about = "Change texts in ways that keep their meaning, and find where the classifier flips all the same.\n"
    about += "For other inputs, see audit image --help and audit table --help."
    usual = "text input output classifier labels text_column checks swaps fail_above baseline limit"
    parser = Parser(prog=program, description=about, examples=_TEXT_EXAMPLES, usual=usual.split())
    add_text_audit_flags(parser)
    flags = parser.parse_run(arguments, "audit")
    settings, options = settings_of(AuditSettings, flags), settings_of(TextClassifierOptions, flags)
    swaps, rows = settings.read_swaps(settings_of(TextFormat, flags).encoding), text.read_rows(flags)

    def identity() -> dict[str, object]:
        return {"input": text.rows_digest(rows), **settings.identity(swaps), **options.identity()}

    def load(hardware: Hardware) -> AnyAuditEngine:
        from explainers.text.checks.engine import TextAuditEngine
        from lightning_modules.pretrained import quiet_transformers

        quiet_transformers()
        return TextAuditEngine.load(flags.classifier, options, settings, swaps, hardware)

    _audit_rows(parser, flags, TextAuditKind(), rows, identity, load)


def _audit_images(program: str, arguments: list[str]) -> None:
    about = "Blur, compress and relight images, swap their backgrounds, and find where the classifier flips."
    usual = "input output classifier labels checks train_data fail_above baseline limit sample"
    parser = Parser(prog=program, description=about, examples=[_IMAGE_EXAMPLE], usual=usual.split())
    add_image_audit_flags(parser)
    flags = parser.parse_run(arguments, "audit")
    settings, options = settings_of(ImageAuditSettings, flags), settings_of(ImageClassifierOptions, flags)
    source, rows = image.read_rows(flags)

    def identity() -> dict[str, object]:
        chosen = {"checks": settings.enabled, "seed": settings.seed}
        return chosen | options.identity() | image.input_identity(flags, source, rows)

    def load(hardware: Hardware) -> AnyAuditEngine:
        from explainers.image.audit import ImageAuditEngine

        return ImageAuditEngine.load(flags.classifier, options, settings, source.layout, hardware, rows)

    _audit_rows(parser, flags, ImageAuditKind(), rows, identity, load)


def _audit_table(program: str, arguments: list[str]) -> None:
    about = "Give some columns of each row their other values, and find where the classifier flips."
    usual = "input output classifier columns train_data label_column missing fail_above baseline limit"
    parser = Parser(prog=program, description=about, examples=[_TABLE_EXAMPLE], usual=usual.split())
    add_table_audit_flags(parser)
    flags = parser.parse_run(arguments, "audit")
    options, (training, rows) = settings_of(ClassOptions, flags), table.read_tables(flags, flags.train_data)
    if training.has_header and not flags.one_hot:  # A misspelled column is reported before the model loads.
        starts = tuple(name_key(name) for name in training.header)
        # A one-hot group's name is the start of its columns' names.
        plain = [
            name for name in flags.columns if not any(start.startswith(name_key(name.rstrip("*"))) for start in starts)
        ]
        FeatureFormat().columns_named("columns", plain, training.header)

    def identity() -> dict[str, object]:
        return {"columns": flags.columns, "seed": flags.seed, "one_hot": flags.one_hot, **options.identity()}

    def load(hardware: Hardware) -> AnyAuditEngine:
        from explainers.table.audit import TableAuditEngine
        from explainers.table.classifiers.classifier import LoadedTableClassifier
        from explainers.table.rows import TablePredictor

        predictor = TablePredictor(LoadedTableClassifier(flags.classifier, training, options, hardware))
        engine = TableAuditEngine(predictor, flags.columns)
        engine.refuse_regressor()
        predictor.classifier.log_columns()
        predictor.in_schema(rows.table)
        return engine

    _audit_rows(parser, flags, TableAuditKind(), rows, identity, load)


def _audit_rows(
    parser: Parser,
    flags: Namespace,
    kind: Kind[Explained],
    rows: Sequence[Row],
    identity: Callable[[], Mapping[str, object]],
    load: Callable[[Hardware], AnyAuditEngine],
) -> None:
    """Run an audit as `explain_rows` runs a search, and then apply the gates."""
    gates = settings_of(Gates, flags)
    baseline = None if gates.baseline is None else open_results(gates.baseline)
    if baseline:
        deciding = {name: flags[name] for name in ("seed", "variants") if "checks" in flags and name in flags}
        check_baseline(baseline, kind.record, deciding, flags.output)

    def audit_identity() -> dict[str, object]:
        return {"subcommand": "audit", "kind": kind.name, **identity()}

    def load_with_baseline(hardware: Hardware) -> AnyAuditEngine:
        engine = load(hardware)
        require(
            not (baseline and baseline.folder.revision == 1 and engine.changed_since_revision_1),
            "--baseline was made by an earlier version, whose checks tried other variants. Audit that model again.",
        )
        if baseline and flags.output is None:
            engine.summary = AuditSummary(baseline=baseline.explanations())
        return engine

    summaries: list[AuditSummary] = []  # Only the first process gets the folder's summary.
    engine = explain_rows(
        parser,
        flags,
        kind,
        rows,
        audit_identity,
        load_with_baseline,
        lambda results: summaries.append(write_audit_reports(results, baseline)),
        gates.restart_reason,
    )
    for summary in [engine.summary] if flags.output is None else summaries:
        summary.named = set(engine.named_checks)
        gates.apply(summary)
