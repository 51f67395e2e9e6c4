"""Downloading the model that `--model.pretrained` names, for later use on a node without internet."""

from transformers import MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING, AutoModel

from lightning_modules.networks.classifiers import is_torchvision_name, pretrained_network, transformers_config
from lightning_modules.pretrained import load_model, load_tokenizer


def fetch_pretrained(name: str, flag: str) -> None:
    """Load a pretrained model as training would, so that exactly the files that training reads are cached."""
    if is_torchvision_name(name) or type(transformers_config(name, flag)) in MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
        pretrained_network(name, 2, flag)
    else:
        load_model(AutoModel, name, flag)
        load_tokenizer(name, flag)
