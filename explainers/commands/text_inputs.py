"""The flags for texts and their classifier, which several commands share, and the rows that they name."""

from collections.abc import Sequence

from jsonargparse import Namespace

from datamodules.messages import require
from datamodules.splits import choose_split
from datamodules.table_format import TableFormat
from datamodules.text_source import TextRow, TextSource
from explainers.commands.flags import Parser, settings_of
from explainers.core.digests import digest
from explainers.runs.selection import Selection
from explainers.text.classifiers.options import TextClassifierOptions
from explainers.text.settings import DEFAULT_CLASSIFIER


def add_text_flags(parser: Parser, without: Sequence[str] = ()) -> None:
    parser.add_flag("text", action="append", help="A text to explain. It may be given several times.")
    parser.add_flag(
        "pair", type=str | None, help="A second text, such as a premise, for each --text. It is never edited."
    )
    sources = "A table, a .txt file, a folder of train.* and test.* tables, or a Hub id."
    parser.add_flag("input", path=True, type=str | None, help=sources)
    kinds = "module:function, a checkpoint, a saved model, a transformers folder or a Hub id."
    parser.add_flag("classifier", path=True, type=str, default=DEFAULT_CLASSIFIER, help=kinds)
    for settings in (TextClassifierOptions, Selection, TableFormat):
        parser.add_settings(settings, without)


def read_rows(flags: Namespace) -> Sequence[TextRow]:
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
    source = TextSource(flags.input, settings_of(TableFormat, flags))
    return source.read(choose_split(source.splits, selection.split, flags.input), selection.needs_labels).rows


def rows_digest(rows: Sequence[TextRow]) -> str:
    return digest(ascii((row.id, row.text, row.label, *[row.pair] * (row.pair is not None))).encode() for row in rows)
