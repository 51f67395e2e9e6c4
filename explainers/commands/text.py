"""`explain.py text`. Models are imported only once the flags and the input are known to be sound."""

from dataclasses import asdict
from typing import Any

from jsonargparse import Namespace

from datamodules.messages import require
from datamodules.splits import choose_split
from datamodules.table_format import TableFormat
from datamodules.text_source import TextRow, TextSource
from explainers.commands.flags import Parser, settings_of
from explainers.commands.results import ResultsFolder, digest, weights_digest
from explainers.commands.run import run
from explainers.commands.selection import Selection
from explainers.core.classes import top_two
from explainers.core.hardware import Hardware
from explainers.core.records import TextExplanation
from explainers.text.settings import DEFAULT_CLASSIFIER, DEFAULT_EMBEDDER, DEFAULT_MASK_MODEL, PRESETS, TextSettings


def text_parser(program: str) -> Parser:
    parser = Parser(prog=program, description="Find the few word changes that flip a text classifier.")
    parser.add_run_flags(PRESETS, "specific is the paper's search.")
    add = parser.add_argument
    add("--text", action="append", help="A text to explain. It may be given several times.")
    add("--input", type=str | None, help="A table, a .txt file, a folder of train.* and test.* tables, or a Hub id.")
    add = parser.add_argument_group("Models").add_argument
    add("--classifier", type=str, default=DEFAULT_CLASSIFIER, help="A checkpoint, a transformers folder or a Hub id.")
    add("--labels", type=str, nargs="+", help="The class names in order, in place of the classifier's own.")
    add("--tokenizer", type=str | None, help="A folder or Hub id, for a classifier saved without its tokenizer.")
    add("--max_length", type=int | None, help="Tokens that the classifier reads. Default: its window.")
    add("--mask_model", type=str | None, help=f"A transformers folder or Hub id. Default: {DEFAULT_MASK_MODEL}.")
    add("--embedder", type=str, default=DEFAULT_EMBEDDER, help="A sentence-transformers folder or Hub id.")
    for settings in (Selection, TableFormat, TextSettings, Hardware):
        parser.add_settings(settings)
    return parser


def _rows(flags: Namespace, selection: Selection) -> list[TextRow]:
    require(
        (flags.text is None) != (flags.input is None),
        'Give either --text "a text" or --input FILE' + (", not both." if flags.text else "."),
    )
    if flags.input is None:
        texts = flags.text if isinstance(flags.text, list) else [flags.text]
        return [TextRow(str(number), str(text)) for number, text in enumerate(texts)]
    source = TextSource(flags.input, settings_of(TableFormat, flags))
    return source.read(choose_split(source.splits, selection.split, flags.input), selection.needs_labels).rows


def main(program: str, arguments: list[str]) -> None:
    parser = text_parser(program)
    flags = parser.parse_with_presets(arguments, PRESETS)
    settings, selection = settings_of(TextSettings, flags), settings_of(Selection, flags)
    hardware = settings_of(Hardware, flags)
    rows = _rows(flags, selection)
    folder = None if flags.output is None else ResultsFolder(flags.output)
    identity: dict[str, Any] = {"subcommand": "text"} | asdict(settings) | selection.identity()
    identity["input"] = digest(ascii(row).encode() for row in rows)
    if folder:
        folder.refuse_another_run(identity)

    from explainers.core.text_classifier import load_text_classifier
    from explainers.text.tigtec import TIGTEC, TextQuery, unreadable
    from lightning_modules.pretrained import quiet_transformers

    quiet_transformers()
    classifier = load_text_classifier(flags.classifier, hardware, flags.tokenizer, flags.labels, flags.max_length)
    selection.check(rows, classifier.classes)
    tigtec = TIGTEC._around(classifier, flags.mask_model, flags.embedder, flags.preset, settings)
    if folder:
        identity |= {"labels": classifier.classes, "max_length": classifier.window}
        identity |= {name: weights_digest(model) for name, model in tigtec._models().items()}
        identity["tokenizer"] = digest([ascii(sorted(classifier.tokenizer.get_vocab().items())).encode()])
        folder.refuse_another_run(identity)

    def predict(chunk: list[TextRow]) -> list[int | None]:
        texts = [row.text for row in chunk if not unreadable(row.text)]
        answers = dict(zip(texts, classifier.probabilities(texts), strict=True))
        return [top_two(answers[row.text])[0] if row.text in answers else None for row in chunk]

    chosen = selection.choose(rows, classifier.classes, predict, settings.seed)
    queries = [TextQuery(row.id, row.text, *selection.aim(row, classifier.classes)) for row in chosen]
    config = parser.stored(flags, ["input", "classifier", "tokenizer", "mask_model", "embedder"])
    run(queries, tigtec._explain_queries, TextExplanation, folder, identity, config)
