"""`explain.py fetch`. Each model is loaded as a run would load it, so that exactly what a run reads is cached."""

from collections.abc import Callable

from jsonargparse import Namespace

from datamodules.files.folders import existing_path
from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource
from datamodules.messages import log
from datamodules.tabular.format import FeatureFormat
from datamodules.vision.decoding import ImageFormat, Shape
from datamodules.vision.source import DEFAULT_ROOT, ImageSource
from explainers.commands import audit, image, table, text
from explainers.commands.flags import Parser, named_kind, settings_of
from explainers.core.plugins import names_a_function
from explainers.core.runtime.hardware import Hardware
from explainers.image.checks import BACKGROUND
from explainers.image.evaluation import DEFAULT_PERCEPTUAL_MODEL, ImageEvaluation
from explainers.image.settings import DEFAULT_FEATURE_MODEL, ImageClassifierOptions
from explainers.kinds import KINDS
from explainers.text.chat.messages import names_a_server
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.settings import DEFAULT_LANGUAGE_MODEL, TextModels

_ABOUT = """Download what a command and its evaluate need, for use with HF_HUB_OFFLINE=1.
Put fetch before the command: text, image, table or audit. All of that command's flags are accepted."""
_EXAMPLES = [
    "text --classifier my_model/ --judge distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "image --classifier google/vit-base-patch16-224 --train_data photos/",
    "text --pretrained distilbert/distilbert-base-uncased",
]
_USUAL = "input classifier judge language_model perceptual_model pretrained"
_TEXT_FLAGS = ("input", "classifier", "mask_model", "embedder", "multilingual", "editor", "judge", "language_model")
_CPU = Hardware("cpu")


def main(program: str, arguments: list[str]) -> None:
    command, _, arguments = named_kind(program, arguments, [*KINDS, "audit"])
    if command == "audit":
        kind, _, arguments = audit.audited_kind(program, arguments)
        command = f"audit {kind}"
    add_flags, fetch = _COMMANDS[command or "text"]
    parser = Parser(prog=program, description=_ABOUT, examples=_EXAMPLES, usual=_USUAL.split(), wraps_command=True)
    add_flags(parser)
    parser.add_flag("judge", type=str | None, help="The second classifier of evaluate.")
    parser.add_flag("pretrained", type=str, nargs="+", default=[], help="Models that train.py will start from.")
    flags = parser.parse_args(arguments)

    from lightning_modules.pretrained import quiet_transformers
    from lightning_modules.training.fetching import fetch_pretrained

    quiet_transformers()
    if flags.get("images"):
        _fetch_images(flags.images, flags)
    if flags.get("photographs"):
        _fetch_for_regions(DEFAULT_FEATURE_MODEL, DEFAULT_PERCEPTUAL_MODEL)
    # --photographs alone needs no text model.
    if not flags.get("photographs") or command or any(flags[name] != parser.get_default(name) for name in _TEXT_FLAGS):
        fetch(flags)
    for name in flags.pretrained:
        if _is_remote("pretrained", name):
            fetch_pretrained(name, "--pretrained")
    log.info("All is here. With the same HF_HOME, runs now work with HF_HUB_OFFLINE=1.")


def _is_remote(flag: str, name: str | None) -> bool:
    """Whether a model has to be downloaded, which is then logged. A checkpoint need not exist yet."""
    if not name or names_a_function(name) or name.endswith(".ckpt") or existing_path(name):
        return False
    log.info("Fetching --%s %s.", flag, name)
    return True


def _add_text_flags(parser: Parser) -> None:
    text.add_flags(parser)
    about = "The model that measures fluency in evaluate; null for none."
    parser.add_flag("language_model", type=str | None, default=DEFAULT_LANGUAGE_MODEL, help=about)
    # These three flags are released, so they are still accepted, although --help hides them.
    parser.add_flag("photographs", type=bool, nargs="?", const=True, default=False, help="")
    parser.add_flag("images", type=str | None, help="")
    parser.add_flag("root", aliases=["--data.root"], type=str, default=DEFAULT_ROOT, help="")


def _fetch_for_texts(flags: Namespace) -> None:
    from explainers.text.chat.local import LocalChat
    from explainers.text.evaluation.fluency import LanguageModel
    from explainers.text.proposers.mask_model import load_mask_model
    from explainers.text.scoring.distance import SentenceEmbedder

    _fetch_text_classifiers(flags)
    sources = settings_of(TextModels, flags)
    if _is_remote("mask_model", mask_model := str(sources.chosen_mask_model)):
        load_mask_model(mask_model, _CPU)
    if _is_remote("embedder", embedder := str(sources.chosen_embedder)):
        SentenceEmbedder(embedder, _CPU)
    if not names_a_server(flags.editor) and _is_remote("editor", flags.editor):
        LocalChat(flags.editor, "--editor", _CPU)
    if _is_remote("language_model", flags.language_model):
        LanguageModel(flags.language_model, _CPU)


def _fetch_text_classifiers(flags: Namespace) -> None:
    from explainers.text.classifiers.loading import load_text_classifier
    from lightning_modules.pretrained import load_tokenizer

    if flags.input:
        TextSource(flags.input, settings_of(TextFormat, flags))
    if not names_a_server(flags.classifier) and _is_remote("classifier", flags.classifier):
        load_text_classifier(flags.classifier, _CPU, settings_of(TextClassifierOptions, flags))
    if _is_remote("tokenizer", flags.tokenizer):
        load_tokenizer(flags.tokenizer, "--tokenizer")
    if _is_remote("judge", flags.judge):
        load_text_classifier(flags.judge, _CPU, flag="--judge")


def _add_image_flags(parser: Parser) -> None:
    image.add_flags(parser)
    parser.add_settings(ImageEvaluation, without=["judge"])


def _fetch_for_images(flags: Namespace) -> None:
    _fetch_image_classifiers(flags)
    if flags.method == "regions" or not (flags.method or flags.c2c_vae):
        _fetch_for_regions(flags.feature_model, flags.perceptual_model)


def _fetch_for_image_audit(flags: Namespace) -> None:
    _fetch_image_classifiers(flags)
    if not flags.checks or BACKGROUND in flags.checks:
        _fetch_for_regions(flags.feature_model, None)


def _fetch_image_classifiers(flags: Namespace) -> None:
    from explainers.image.classifiers.loading import load_image_classifier
    from explainers.image.classifiers.model import Domain

    def any_images(shape: Shape | None) -> Domain:
        return Domain("fetch", shape._replace(channels=shape.channels or 3) if shape else Shape(3, 224, 224), ())

    for source in filter(None, {flags.input, flags.train_data}):
        _fetch_images(source, flags)
    for flag, options in (("classifier", settings_of(ImageClassifierOptions, flags)), ("judge", None)):
        if _is_remote(flag, flags[flag]):
            load_image_classifier(flags[flag], _CPU, any_images, options, f"--{flag}")


def _fetch_images(name: str, flags: Namespace) -> None:
    if not existing_path(name):
        source = ImageSource(name, flags.root, settings_of(ImageFormat, flags))
        for split in source.splits:
            source.read(split)


def _fetch_for_regions(feature_model: str, perceptual_model: str | None) -> None:
    from explainers.image.measures import PerceptualDistance
    from explainers.image.regions.library import FeatureModel

    if _is_remote("feature_model", feature_model):
        FeatureModel(feature_model, _CPU)
    if perceptual_model and _is_remote("perceptual_model", perceptual_model):
        PerceptualDistance(perceptual_model, _CPU)


def _fetch_tables(flags: Namespace) -> None:
    """Download a table command's data. Its classifier is always a file or a function, so that is never remote."""
    from datamodules.tabular.source import FeatureSource

    for source in filter(None, {flags.input, flags.train_data}):
        FeatureSource(source, settings_of(FeatureFormat, flags))


_COMMANDS: dict[str, tuple[Callable[[Parser], None], Callable[[Namespace], None]]] = {
    "text": (_add_text_flags, _fetch_for_texts),
    "image": (_add_image_flags, _fetch_for_images),
    "table": (table.add_flags, _fetch_tables),
    "audit text": (audit.add_text_audit_flags, _fetch_text_classifiers),
    "audit image": (audit.add_image_audit_flags, _fetch_for_image_audit),
    "audit table": (audit.add_table_audit_flags, _fetch_tables),
}
"""For each command, the function that adds its flags and the function that downloads what they name."""
