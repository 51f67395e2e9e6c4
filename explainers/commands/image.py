"""`explain.py image`, which explains an image classifier."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from jsonargparse import Namespace

from datamodules.messages import log, require
from datamodules.splits import choose_split
from datamodules.vision.decoding import ImageFormat
from datamodules.vision.source import ImageRow, ImageSource
from explainers.commands.explaining import explain_rows
from explainers.commands.flags import Parser, settings_of
from explainers.core.runtime.hardware import Hardware
from explainers.image.fingerprint import SAMPLED, fingerprint
from explainers.image.kind import ImageKind
from explainers.image.settings import PRESETS, ImageClassifierOptions, ImageModels, ImageSettings
from explainers.runs.folder import ResultsFolder
from explainers.runs.processes import Processes
from explainers.runs.selection import Selection

if TYPE_CHECKING:
    from explainers.image.engine import ImageEngine

_EXAMPLES = [
    "--classifier my_vit/ --train_data photos/ --input photos/ --sample 20 --output out/",
    "--classifier cnn.ckpt --c2c_vae c2c_vae.ckpt --input digits --sample 10 --output out/",
]
_USUAL = "input output classifier labels c2c_vae train_data method target limit sample only count keep_mask"


def image_parser(program: str) -> Parser:
    about = "Find a small change to each image that flips an image classifier."
    parser = Parser(prog=program, description=about, examples=_EXAMPLES, usual=_USUAL.split())
    add_flags(parser)
    return parser


def add_flags(parser: Parser) -> None:
    parser.add_run_flags(PRESETS, "paper is the published rule.")
    add_image_flags(parser)
    for settings in (ImageClassifierOptions, ImageModels, Selection, ImageFormat, Hardware, Processes, ImageSettings):
        parser.add_settings(settings)


def add_image_flags(parser: Parser) -> None:
    sources = "An image, a folder of them, a table that names them, digits, or a torchvision name."
    parser.add_flag("input", path=True, type=str, required=True, help=sources)
    kinds = "A checkpoint, a state dict, a saved model, or module:function."
    parser.add_flag("classifier", path=True, type=str, required=True, help=kinds)


def read_rows(flags: Namespace) -> tuple[ImageSource, Sequence[ImageRow]]:
    """The source that --input names, and the images of its chosen split."""
    source = ImageSource(flags.input, flags.root, settings_of(ImageFormat, flags))
    split = choose_split(source.splits, flags.split, flags.input)
    return source, source.read(split, settings_of(Selection, flags).needs_labels).rows


def load_engine(flags: Namespace, hardware: Hardware) -> "ImageEngine":
    from explainers.image.engine import ImageEngine

    options, models = settings_of(ImageClassifierOptions, flags), settings_of(ImageModels, flags)
    layout, settings = settings_of(ImageFormat, flags), settings_of(ImageSettings, flags)
    return ImageEngine.load(flags.classifier, options, models, layout, settings, hardware)


def main(program: str, arguments: list[str]) -> None:
    parser = image_parser(program)
    flags = parser.parse_run(arguments, "image", PRESETS)
    settings = settings_of(ImageSettings, flags)
    options, flags.method = settings_of(ImageClassifierOptions, flags), settings_of(ImageModels, flags).chosen_method()
    source, rows = read_rows(flags)

    def identity() -> dict[str, object]:
        search_settings = asdict(settings)
        del search_settings["keep_mask"]  # The engine's identity has the mask's content instead.
        chosen = {"subcommand": "image", "method": flags.method, **search_settings}
        return chosen | options.identity() | input_identity(flags, source, rows)

    explain_rows(parser, flags, ImageKind(), rows, identity, partial(load_engine, flags))
    if flags.output is None:
        log.warning("No picture was saved. Name a folder for them with --output.")


def input_identity(flags: Namespace, source: ImageSource, rows: Sequence[ImageRow]) -> dict[str, object]:
    """The facts by which the run in --output recognises its input."""
    require(
        not (rows[0].path and source.path and _is_within(flags.output, source.path)),
        f"--output {flags.output} is inside --input, so its pictures would become inputs. Choose a folder outside.",
    )
    # If the folder's fingerprint covers every file and not a sample, the new one has to do so too.
    whole = not ResultsFolder(flags.output).read_identity().get("input", SAMPLED).startswith(SAMPLED)
    return {"input": fingerprint(rows, whole), "bits": source.layout.bits, "background": source.layout.background}


def _is_within(path: str, folder: Path) -> bool:
    return Path(path).expanduser().resolve().is_relative_to(folder.resolve())
