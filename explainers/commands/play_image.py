"""`explain.py play image`."""

from typing import TYPE_CHECKING

from datamodules.splits import choose_split
from datamodules.vision.decoding import ImageFormat
from datamodules.vision.source import ImageSource
from explainers.commands.flags import settings_of
from explainers.commands.playing import NO_LABELS, play_parser, site_for
from explainers.core.runtime.hardware import Hardware
from explainers.image.settings import PRESETS, ImageClassifierOptions, ImageModels, ImageSettings
from explainers.runs.selection import Selection

if TYPE_CHECKING:
    from explainers.image.play import ImagePlayer
    from explainers.play.server import Site

_EXAMPLES = ["--classifier my_vit/ --train_data photos/", "--classifier cnn.ckpt --c2c_vae c2c_vae.ckpt --input digits"]
_USUAL = "classifier labels train_data c2c_vae method input count"


def site(program: str, arguments: list[str]) -> "Site":
    parser = play_parser(program, "images", _EXAMPLES, _USUAL, PRESETS)
    parser.add_flag("classifier", type=str, required=True, help="As for explain.py image.")
    parser.add_flag("input", type=str | None, help="Images that the page offers as examples.")
    for group in (ImageClassifierOptions, ImageModels, Selection, ImageFormat, Hardware, ImageSettings):
        parser.add_settings(group, without=NO_LABELS)
    flags = parser.parse_run(arguments, "play", PRESETS)
    options, models = settings_of(ImageClassifierOptions, flags), settings_of(ImageModels, flags)
    layout, settings, rows = settings_of(ImageFormat, flags), settings_of(ImageSettings, flags), []
    if flags.input is not None:
        source = ImageSource(flags.input, flags.root, layout)
        rows = source.read(choose_split(source.splits, flags.split, flags.input), flags.only is not None).rows

    def load(hardware: Hardware) -> "ImagePlayer":
        from explainers.image.engine import ImageEngine
        from explainers.image.play import ImagePlayer

        return ImagePlayer(ImageEngine.load(flags.classifier, options, models, layout, settings, hardware))

    return site_for(flags, rows, load)
