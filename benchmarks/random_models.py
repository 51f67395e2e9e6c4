"""Models with random weights, saved as a user's would be. They need no download."""

import random
from itertools import islice, product
from pathlib import Path
from typing import Any

import torch
import transformers

from lightning_modules.c2c_vae import C2CVAE
from lightning_modules.image_classifier import ImageClassifier

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprst" for vowel in "aeiou"]


def vocabulary(size: int) -> list[str]:
    return list(map("".join, islice(product(_SYLLABLES, repeat=3), size)))


def random_texts(count: int, words: int, among: int) -> list[str]:
    draw, choices = random.Random(0), vocabulary(among)
    return [" ".join(draw.choices(choices, k=words)) for _ in range(count)]


def save_text_models(folder: Path, words: int = 30_517, tiny: bool = False) -> dict[str, Any]:
    """A classifier and a mask model of DistilBERT's size and an embedder of MiniLM's, by the flags that take them."""
    torch.manual_seed(0)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *vocabulary(words)]
    numbers = {token: number for number, token in enumerate(tokens)}
    tokenizer = transformers.DistilBertTokenizer(vocab=numbers, model_max_length=512)
    small = {"dim": 32, "hidden_dim": 64, "n_layers": 1, "n_heads": 2, "initializer_range": 0.4}
    large, embedding = (
        transformers.DistilBertConfig(vocab_size=len(tokens), **(small if tiny else sizes))
        for sizes in ({}, {"dim": 384, "hidden_dim": 1536})
    )
    models = {
        "classifier": transformers.DistilBertForSequenceClassification(large),
        "mask_model": transformers.DistilBertForMaskedLM(large),
        "embedder": transformers.DistilBertModel(embedding),
    }
    for name, model in models.items():
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    return {name: folder / name for name in models}


def save_mnist_models(folder: Path) -> list[Path]:
    """The checkpoints of a CNN and a C2C-VAE."""
    torch.manual_seed(0)
    paths = []
    for module in (ImageClassifier(), C2CVAE("")):
        module.classes = list("0123456789")
        module.rebuild({"shape": (1, 28, 28), "feature_size": 20})
        if isinstance(module, C2CVAE):
            module.density.fit(torch.randn(1000, 20), torch.arange(1000) % 10)
        checkpoint = {"hyper_parameters": dict(module.hparams), "state_dict": module.state_dict()}
        module.on_save_checkpoint(checkpoint)
        paths.append(folder / f"{module.kind}.ckpt")
        torch.save(checkpoint, paths[-1])
    return paths
