"""`explain.py text`. Models are imported only once the flags and the input are known to be sound."""

from dataclasses import asdict
from typing import Any

from datamodules.messages import counted, log
from explainers.commands import text_inputs
from explainers.commands.flags import Parser, settings_of
from explainers.commands.results import ResultsFolder, weights_digest
from explainers.commands.run import run
from explainers.commands.selection import Selection
from explainers.core.hardware import Hardware
from explainers.core.records import TextExplanation
from explainers.text.settings import PRESETS, TextSettings


def text_parser(program: str) -> Parser:
    parser = Parser(prog=program, description="Find the few word changes that flip a text classifier.")
    parser.add_run_flags(PRESETS, "specific and agnostic are the paper's searches.")
    text_inputs.add_text_flags(parser)
    parser.add_settings(TextSettings)
    return parser


def main(program: str, arguments: list[str]) -> None:
    parser = text_parser(program)
    flags = parser.parse_with_presets(arguments, PRESETS)
    settings, selection = settings_of(TextSettings, flags), settings_of(Selection, flags)
    hardware = settings_of(Hardware, flags)
    rows = text_inputs.read_rows(flags, selection)
    folder = None if flags.output is None else ResultsFolder(flags.output)
    identity: dict[str, Any] = {"subcommand": "text", "input": text_inputs.rows_digest(rows)}
    identity |= asdict(settings) | selection.identity()
    if folder:
        folder.refuse_another_run(identity)

    from explainers.text.parts import assemble, note_a_missing_mask_model
    from explainers.text.tigtec import TIGTEC

    classifier = text_inputs.load_classifier(flags, hardware)
    selection.check(rows, classifier.classes)
    parts = assemble(classifier, flags.mask_model, flags.embedder, settings, hardware)
    note_a_missing_mask_model(flags.preset, flags.mask_model)
    if folder:
        identity |= text_inputs.classifier_identity(classifier, flags.classifier, rows)
        models = {name: getattr(getattr(parts, name), "model", None) for name in ("mask_model", "embedder")}
        identity |= {name: weights_digest(model) for name, model in models.items() if model is not None}
        folder.refuse_another_run(identity)

    tigtec = TIGTEC(parts, settings, hardware)
    queries = text_inputs.choose_queries(rows, selection, classifier, settings.seed)
    run(queries, tigtec._explain_queries, TextExplanation, folder, identity, parser.stored(flags, text_inputs.PATHS))
    if tigtec.texts_asked is not None:
        log.info("The classifier was asked about %s.", counted(tigtec.texts_asked, "text"))
