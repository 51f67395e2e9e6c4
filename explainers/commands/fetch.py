"""`explain.py fetch`. Each model is loaded as a run would load it, so that exactly what a run reads is cached."""

from jsonargparse import Namespace

from datamodules.files.folders import existing_path
from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource
from datamodules.messages import log
from datamodules.vision.source import DEFAULT_ROOT, ImageSource
from explainers.commands.flags import settings_of
from explainers.commands.text import text_parser
from explainers.core.runtime.hardware import Hardware
from explainers.text.settings import DEFAULT_LANGUAGE_MODEL, TextModels


def main(program: str, arguments: list[str]) -> None:
    parser = text_parser(program)
    parser.description = "Download what `text` and `evaluate` need with these flags, for use with HF_HUB_OFFLINE=1."
    add = parser.add_argument_group("Also fetched").add_argument
    add("--judge", type=str | None, help="The second classifier of evaluate.")
    add("--language_model", type=str | None, default=DEFAULT_LANGUAGE_MODEL, help="That of evaluate; null for none.")
    add("--pretrained", type=str, nargs="+", default=[], help="Models that train.py will start from.")
    add("--photographs", type=bool, nargs="?", const=True, default=False, help="What regions and its evaluate need.")
    add("--images", type=str | None, help="A torchvision data set, such as MNIST.")
    add("--root", "--data.root", type=str, default=DEFAULT_ROOT, help="Where it is kept.")
    flags = parser.parse_args(arguments)
    if flags.input:
        TextSource(flags.input, settings_of(TextFormat, flags))
    if flags.images:
        source = ImageSource(flags.images, flags.root)
        for split in source.splits:
            source.read(split)
    _fetch_models(flags)
    if flags.photographs:
        _fetch_for_photographs()
    log.info("All is here. With the same HF_HOME, runs now work with HF_HUB_OFFLINE=1.")


def _fetch_models(flags: Namespace) -> None:
    from explainers.core.plugins import names_a_function
    from explainers.text.chat.local import LocalChat
    from explainers.text.chat.messages import names_a_server
    from explainers.text.classifiers.inputs import TextClassifierOptions
    from explainers.text.classifiers.loading import load_text_classifier
    from explainers.text.evaluation.fluency import LanguageModel
    from explainers.text.proposers.mask_model import load_mask_model
    from explainers.text.scoring.distance import SentenceEmbedder
    from lightning_modules import pretrained
    from lightning_modules.training.fetching import fetch_pretrained

    def is_remote(flag: str, name: str | None) -> bool:
        """A checkpoint is complete, and need not have been trained yet."""
        if not name or names_a_function(name) or name.endswith(".ckpt") or existing_path(name):
            return False
        log.info("Fetching --%s %s.", flag, name)
        return True

    pretrained.quiet_transformers()
    cpu, sources = Hardware("cpu"), settings_of(TextModels, flags)
    mask_model, embedder = str(sources.chosen_mask_model), str(sources.chosen_embedder)
    if is_remote("classifier", flags.classifier):
        load_text_classifier(flags.classifier, cpu, settings_of(TextClassifierOptions, flags))
    if is_remote("tokenizer", flags.tokenizer):
        pretrained.load_tokenizer(flags.tokenizer, "--tokenizer")
    if is_remote("mask_model", mask_model):
        load_mask_model(mask_model, cpu)
    if is_remote("embedder", embedder):
        SentenceEmbedder(embedder, cpu)
    if not names_a_server(flags.editor) and is_remote("editor", flags.editor):
        LocalChat(flags.editor, "--editor", cpu)
    if is_remote("judge", flags.judge):
        load_text_classifier(flags.judge, cpu, flag="--judge")
    if is_remote("language_model", flags.language_model):
        LanguageModel(flags.language_model, cpu)
    for name in flags.pretrained:
        if is_remote("pretrained", name):
            fetch_pretrained(name, "--pretrained")


def _fetch_for_photographs() -> None:
    from explainers.image.evaluation.options import DEFAULT_PERCEPTUAL_MODEL
    from explainers.image.measures import PerceptualDistance
    from explainers.image.regions.library import FeatureModel
    from explainers.image.settings import DEFAULT_FEATURE_MODEL

    log.info("Fetching %s and %s.", DEFAULT_FEATURE_MODEL, DEFAULT_PERCEPTUAL_MODEL)
    FeatureModel(DEFAULT_FEATURE_MODEL, Hardware("cpu"))
    PerceptualDistance(DEFAULT_PERCEPTUAL_MODEL, Hardware("cpu"))
