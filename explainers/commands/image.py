"""`explain.py image`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from datamodules.messages import log, require
from datamodules.splits import choose_split
from datamodules.vision.decoding import ImageFormat
from datamodules.vision.source import ImageSource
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
    parser.add_run_flags(PRESETS, "paper is the published rule.")
    sources = "An image, a folder of them, a table that names them, digits, or a torchvision name."
    parser.add_flag("input", path=True, type=str, required=True, help=sources)
    kinds = "A checkpoint, a state dict, a saved model, or module:function."
    parser.add_flag("classifier", path=True, type=str, required=True, help=kinds)
    for settings in (ImageClassifierOptions, ImageModels, Selection, ImageFormat, Hardware, Processes, ImageSettings):
        parser.add_settings(settings)
    return parser


def main(program: str, arguments: list[str]) -> None:
    parser = image_parser(program)
    flags = parser.parse_run(arguments, "image", PRESETS)
    settings, selection = settings_of(ImageSettings, flags), settings_of(Selection, flags)
    models, layout = settings_of(ImageModels, flags), settings_of(ImageFormat, flags)
    options, flags.method = settings_of(ImageClassifierOptions, flags), models.chosen_method()
    source = ImageSource(flags.input, flags.root, layout)
    rows = source.read(choose_split(source.splits, selection.split, flags.input), selection.needs_labels).rows

    def identity() -> dict[str, object]:
        require(
            not (rows[0].path and source.path and _is_within(flags.output, source.path)),
            f"--output {flags.output} is inside --input, so its pictures would become inputs. Choose a folder outside.",
        )
        searching = asdict(settings)
        del searching["keep_mask"]  # The engine knows it by its content.
        # A folder that knows every byte of its input is compared in that way.
        whole = not ResultsFolder(flags.output).read_identity().get("input", SAMPLED).startswith(SAMPLED)
        reading = {"input": fingerprint(rows, whole), "bits": layout.bits, "background": layout.background}
        return {"subcommand": "image", "method": flags.method, **searching, **options.identity(), **reading}

    def load(hardware: Hardware) -> "ImageEngine":
        from explainers.image.engine import ImageEngine

        return ImageEngine.load(flags.classifier, options, models, layout, settings, hardware)

    explain_rows(parser, flags, ImageKind(), rows, identity, load)
    if flags.output is None:
        log.warning("No picture was saved. Name a folder for them with --output.")


def _is_within(path: str, folder: Path) -> bool:
    return Path(path).expanduser().resolve().is_relative_to(folder.resolve())
