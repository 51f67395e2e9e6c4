"""`explain.py text`, and the flags for texts that other commands share."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from typing import TYPE_CHECKING

from jsonargparse import Namespace

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextRow, TextSource
from datamodules.messages import counted, log, require
from datamodules.splits import choose_split
from explainers.commands.explaining import explain_rows
from explainers.commands.flags import Parser, settings_of
from explainers.core.digests import digest
from explainers.core.runtime.hardware import Hardware
from explainers.runs.processes import Processes
from explainers.runs.selection import Selection
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.kind import TextKind
from explainers.text.settings import DEFAULT_CLASSIFIER, PRESETS, EditorOptions, TextModels, TextSettings

if TYPE_CHECKING:
    from explainers.text.engine import TextEngine


def add_text_flags(parser: Parser, without: Sequence[str] = ()) -> None:
    """Add the flags for the input and the classifier, which `audit`, `play` and `tune` share."""
    parser.add_flag("text", action="append", help="A text to explain. It may be given several times.")
    parser.add_flag(
        "pair", type=str | None, help="A second text, such as a premise, for each --text. It is never edited."
    )
    sources = "A table, a .txt file, a folder of train.* and test.* tables, or a Hub id."
    parser.add_flag("input", path=True, type=str | None, help=sources)
    kinds = "module:function, a checkpoint, a saved model, a transformers folder, a Hub id or a server's URL."
    parser.add_flag("classifier", path=True, type=str, default=DEFAULT_CLASSIFIER, help=kinds)
    for settings in (TextClassifierOptions, Selection, TextFormat):
        parser.add_settings(settings, without)


def read_rows(flags: Namespace) -> Sequence[TextRow]:
    """The texts that --text gives, or those in the chosen split of --input."""
    require(
        (flags.text is None) != (flags.input is None),
        'Give either --text "a text" or --input FILE' + (", not both." if flags.text else "."),
    )
    require(flags.pair is None or flags.text, "--pair goes with --text. For a table, name a --pair_column.")
    require(flags.pair_column is None or flags.input, "--pair_column goes with --input. For --text, give a --pair.")
    selection = settings_of(Selection, flags)
    if flags.input is None:
        texts = flags.text if isinstance(flags.text, list) else [flags.text]
        return [TextRow(str(number), str(text), pair=flags.pair) for number, text in enumerate(texts)]
    source = TextSource(flags.input, settings_of(TextFormat, flags))
    return source.read(choose_split(source.splits, selection.split, flags.input), selection.needs_labels).rows


def rows_digest(rows: Sequence[TextRow]) -> str:
    """A digest of the rows' ids, texts, labels and pairs, by which a resumed run recognises its input."""
    return digest(ascii((row.id, row.text, row.label, *[row.pair] * (row.pair is not None))).encode() for row in rows)


_EXAMPLES = [
    '--text "I love this movie"',
    "--classifier my_model/ --input reviews.csv --limit 100 --output out/",
]
_USUAL = "text input output classifier classifier_prompt labels text_column preset target limit only count keep"


def text_parser(program: str) -> Parser:
    about = "Find the few word changes that flip a text classifier."
    parser = Parser(prog=program, description=about, examples=_EXAMPLES, usual=_USUAL.split())
    add_flags(parser)
    return parser


def add_flags(parser: Parser) -> None:
    parser.add_run_flags(
        PRESETS,
        "frugal makes few queries, and is the default for a prompted model and for a function that returns class "
        "names. convincing edits more, to change the meaning. specific and agnostic are the paper's searches.",
    )
    add_text_flags(parser)
    parser.add_settings(Processes)
    add_search_flags(parser)


def add_search_flags(parser: Parser) -> None:
    """Add the flags for the search and its models, which `play` shares."""
    for settings in (TextModels, EditorOptions, Hardware, TextSettings):
        parser.add_settings(settings, without=["layout"])


def load_engine(parser: Parser, flags: Namespace, hardware: Hardware) -> "TextEngine":
    """Load the engine. Unless a preset was chosen, the flags take the one that suits the classifier."""
    from explainers.text.engine import TextEngine
    from lightning_modules.pretrained import quiet_transformers

    quiet_transformers()
    options, models = settings_of(TextClassifierOptions, flags), settings_of(TextModels, flags)

    def settings_for(suitable: str) -> tuple[str, TextSettings]:
        parser.use_preset_unless_chosen(flags, suitable, PRESETS[suitable])
        return flags.preset, settings_of(TextSettings, flags)

    return TextEngine.load(flags.classifier, options, models, settings_for, hardware, _editor_options(flags))


def _editor_options(flags: Namespace) -> EditorOptions:
    return replace(settings_of(EditorOptions, flags), layout=settings_of(TextFormat, flags))


def main(program: str, arguments: list[str]) -> None:
    parser = text_parser(program)
    flags = parser.parse_run(arguments, "text", PRESETS)
    settings_of(TextSettings, flags)  # These check the flags before any model loads.
    _editor_options(flags)
    options = settings_of(TextClassifierOptions, flags)
    rows = read_rows(flags)
    input_digest = cache(partial(rows_digest, rows))

    def identity() -> dict[str, object]:
        entries = {"subcommand": "text", "input": input_digest(), "proposer": flags.proposer}
        return entries | asdict(settings_of(TextSettings, flags)) | options.identity()

    engine = explain_rows(parser, flags, TextKind(), rows, identity, partial(load_engine, parser, flags))
    whose = "The" if settings_of(Processes, flags) == Processes() else "The first process's"
    if engine.texts_asked is not None:
        log.info("%s classifier was asked about %s.", whose, counted(engine.texts_asked, "text"))
    if engine.editor is not None:
        log.info("%s editor got %s.", whose, counted(engine.editor.requests, "request"))
        if engine.editor.dropped:
            from explainers.text.editor import dropped_replies

            log.warning("%s", dropped_replies(engine.editor))
