"""`explain.py play`, for every kind of input: its flags, its examples and its server."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jsonargparse import Namespace

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextRow
from datamodules.messages import require
from datamodules.tabular.format import FeatureFormat
from datamodules.vision.decoding import ImageFormat
from datamodules.vision.source import ImageRow
from explainers.commands import image, table, text
from explainers.commands.flags import Parser, named_kind, settings_of
from explainers.core.classes import ClassOptions, target_index
from explainers.core.plugins import import_extra
from explainers.core.records import AnyRow
from explainers.core.runtime.hardware import Hardware
from explainers.image.checks import ImageAuditSettings
from explainers.image.settings import PRESETS as IMAGE_PRESETS
from explainers.image.settings import ImageClassifierOptions, ImageModels, ImageSettings
from explainers.kinds import KINDS, save_results
from explainers.runs.selection import Selection
from explainers.table.settings import TableSettings, TableSources
from explainers.text.checks.settings import AuditSettings
from explainers.text.settings import PRESETS as TEXT_PRESETS

if TYPE_CHECKING:
    from explainers.play.player import Player
    from explainers.play.server import PlayServer
    from explainers.table.rows import TableRow

_LABEL_FIELDS = ["target_from_label"]
"""The fields of `Selection` that `play` has no flags for, as an edited input has no label."""


def main(program: str, arguments: list[str]) -> None:
    build_server(program, arguments).serve()


def build_server(program: str, arguments: list[str]) -> "PlayServer":
    """The page's server for the kind of input that the first argument names. The default is texts."""
    kind, program, arguments = named_kind(program, arguments, KINDS)
    return {"text": _text_server, "image": _image_server, "table": _table_server}[kind or "text"](program, arguments)


def _text_server(program: str, arguments: list[str]) -> "PlayServer":
    examples = ["--classifier my_model/", "--classifier my_model/ --input reviews.csv --only mistakes"]
    parser = _parser(program, "texts", examples, "classifier labels text input pair preset count", TEXT_PRESETS)
    parser.description = f"{parser.description}\n\nFor other inputs: play image --help, and play table --help."
    text.add_text_flags(parser, without=_LABEL_FIELDS)
    text.add_search_flags(parser)
    parser.add_settings(AuditSettings)
    flags = parser.parse_run(arguments, "play", TEXT_PRESETS)
    checks = settings_of(AuditSettings, flags)
    swaps = checks.read_swaps(settings_of(TextFormat, flags).encoding)
    rows = text.read_rows(flags) if flags.text or flags.input else []

    def load(hardware: Hardware) -> "Player[TextRow]":
        from explainers.text.checks.engine import TextAuditEngine
        from explainers.text.play import TextPlayer

        engine, pair = text.load_engine(parser, flags, hardware), flags.pair if flags.pair_column is None else ""
        return TextPlayer(engine, TextAuditEngine(engine.predictor, checks, swaps), pair)

    return _server(flags, rows, load)


def _image_server(program: str, arguments: list[str]) -> "PlayServer":
    examples = [
        "--classifier my_vit/ --train_data photos/",
        "--classifier cnn.ckpt --c2c_vae c2c_vae.ckpt --input digits",
    ]
    parser = _parser(
        program, "images", examples, "classifier labels train_data c2c_vae method input count", IMAGE_PRESETS
    )
    parser.add_flag("classifier", type=str, required=True, help="As for explain.py image.")
    parser.add_flag("input", type=str | None, help="Images that the page offers as examples.")
    for settings in (
        ImageClassifierOptions,
        ImageModels,
        Selection,
        ImageFormat,
        Hardware,
        ImageSettings,
        ImageAuditSettings,
    ):
        parser.add_settings(settings, without=_LABEL_FIELDS)
    flags = parser.parse_run(arguments, "play", IMAGE_PRESETS)
    checks, rows = settings_of(ImageAuditSettings, flags), [] if flags.input is None else image.read_rows(flags)[1]

    def load(hardware: Hardware) -> "Player[ImageRow]":
        from explainers.image.audit import ImageAuditEngine
        from explainers.image.play import ImagePlayer

        engine = image.load_engine(flags, hardware)
        pool = rows if flags.train_data is None else engine.models.training_rows.rows
        return ImagePlayer(engine, ImageAuditEngine(engine.predictor, checks, pool))

    return _server(flags, rows, load)


def _table_server(program: str, arguments: list[str]) -> "PlayServer":
    examples = ["--classifier model.joblib --train_data train.csv --label_column income --columns sex race"]
    usual = "classifier train_data label_column missing input keep range only_up only_down columns count"
    parser = _parser(program, "a table's rows", examples, usual)
    parser.add_flag("classifier", type=str, required=True, help="As for explain.py table.")
    parser.add_flag("input", type=str | None, help="Rows that the page offers as examples. Default: --train_data.")
    parser.add_flag("columns", type=str, nargs="+", default=[], help="The columns that an audit swaps. Default: all.")
    for settings in (ClassOptions, FeatureFormat, Selection, TableSources, Hardware, TableSettings):
        parser.add_settings(settings, without=[*_LABEL_FIELDS, "precision"])
    flags = parser.parse_args(arguments)
    train_data = settings_of(TableSources, flags).train_data
    flags.input = flags.input or train_data
    training, rows = table.read_tables(flags, train_data)

    def load(hardware: Hardware) -> "Player[TableRow]":
        from explainers.table.audit import TableAuditEngine
        from explainers.table.play import TablePlayer

        engine = table.load_engine(flags, training, rows, hardware)
        return TablePlayer(engine, TableAuditEngine(engine.predictor, flags.columns or engine.schema.names))

    return _server(flags, rows, load)


def _parser(program: str, inputs: str, examples: Sequence[str], usual: str, presets: Iterable[str] = ()) -> Parser:
    about = f"Serve a page for trying {inputs}: change the input, and see its probabilities and counterfactuals."
    parser = Parser(prog=program, description=about, examples=examples, usual=f"{usual} output host port".split())
    parser.add_argument("--config", action="config", help="A YAML file of flags.")
    parser.add_flag("output", type=str, default="out/play", help="Each save makes a new results folder in this one.")
    parser.add_flag("host", type=str, default="127.0.0.1", help="The address to listen on. The page has no password.")
    parser.add_flag("port", type=int, default=7860, help="The port to listen on. 0 takes any that is free.")
    if presets:
        parser.add_flag("preset", choices=list(presets), default="default", help="The search's settings.")
    return parser


def _server(flags: Namespace, rows: Sequence[AnyRow], load: Callable[[Hardware], "Player[AnyRow]"]) -> "PlayServer":
    """A server whose page offers the selected `rows` as examples. Models load only once the port is open."""
    selection, hardware = settings_of(Selection, flags), settings_of(Hardware, flags)
    output = Path(flags.output).expanduser()
    require(not output.is_file(), f"--output {output} is a file. Name a folder.")
    import_extra("gradio", "play", "The page")
    from explainers.play.actions import Actions
    from explainers.play.layout import Layout
    from explainers.play.server import PlayServer, listen

    with listen(flags.host, flags.port) as listener:
        player = load(hardware)
        classes = player.engine.classes
        selection.check(rows, classes)
        chosen = selection.choose(rows, player.engine.predictor, flags.seed)
        actions = Actions(player, [rows[index] for index in chosen], output, save_results)
        return PlayServer(Layout(actions, target_index(selection.target, classes)).blocks, listener.dup())
