"""The embeddings in which a candidate's distance to the original is taken (equations 2 and 3).

Importing sentence-transformers takes longer than explaining a sentence, so a plain mean-pooled encoder is run without
it. That library loads every other kind of embedder.
"""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import torch
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer
from transformers.utils import cached_file

from explainers.core.runtime.batching import chunks, map_by_length
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import for_inference
from explainers.text.classifiers.inputs import Tokens
from explainers.text.classifiers.transformer import TransformerClassifier, padded
from explainers.text.settings import EmbedderSource
from lightning_modules.pretrained import NO_HUB_KERNELS, from_folder_or_hub

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

_ENCODERS = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta")
_STEPS = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]


class MeanPooled(torch.nn.Module):
    """A sentence encoder that averages a transformer's last hidden states over the tokens."""

    def __init__(self, source: str, window: int | None) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(source, **NO_HUB_KERNELS)
        self.tokenizer = AutoTokenizer.from_pretrained(source)
        self.window = window or min(self.tokenizer.model_max_length, self.encoder.config.max_position_embeddings)

    @torch.inference_mode()
    def embed(self, texts: list[str], hardware: Hardware) -> torch.Tensor:
        unwanted = {"return_attention_mask": False, "return_token_type_ids": False}
        rows = [
            ids
            for chunk in chunks(texts, 32)  # In chunks, since an encoding keeps all the tokens that were cut off.
            for ids in self.tokenizer(chunk, truncation=True, max_length=self.window, **unwanted)["input_ids"]
        ]
        with hardware.reduced_precision():
            return torch.stack(map_by_length(self._means, rows, list(map(len, rows)), hardware.token_budget))

    def _means(self, rows: list[list[int]]) -> torch.Tensor:
        present = padded([[1] * len(row) for row in rows], 0, self.encoder.device)
        ids = padded(rows, self.tokenizer.pad_token_id, self.encoder.device)
        states = self.encoder(input_ids=ids, attention_mask=present, return_dict=True).last_hidden_state.float()
        return ((states * present[..., None]).sum(dim=1) / present.sum(dim=1, keepdim=True)).cpu()


def load_embedder(source: str, device: str) -> "MeanPooled | SentenceTransformer":
    """Load an embedder as a `MeanPooled` if its files ask for nothing more, and else as a `SentenceTransformer`."""
    config = _read(source, "config.json") or {}
    causal = any(name.endswith("ForCausalLM") for name in config.get("architectures") or ())
    if config.get("model_type") in _ENCODERS and not causal and (settings := _mean_pooling(source)) is not None:
        return MeanPooled(source, settings.get("max_seq_length"))
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(source, device=device, model_kwargs={**NO_HUB_KERNELS})


def _mean_pooling(source: str) -> dict[str, Any] | None:
    """The encoder's settings if it only averages its states, as a bare encoder does, and otherwise None."""
    steps = _read(source, "modules.json")
    if steps is None:
        return {} if os.path.isdir(source) else None
    if [(step["path"], step["type"].removeprefix("sentence_transformers.models.")) for step in steps] not in (
        _STEPS[:2],
        _STEPS,
    ):
        return None
    names = ("sentence_bert_config.json", "1_Pooling/config.json", "config_sentence_transformers.json")
    settings, pooling, general = (_read(source, name) or {} for name in names)
    modes = [name for name, on in pooling.items() if name.startswith("pooling_mode") and on]
    plain = [name for name, value in settings.items() if value] == ["max_seq_length"]
    more = general.get("default_prompt_name") or general.get("truncate_dim")
    return settings if modes == ["pooling_mode_mean_tokens"] and plain and not more else None


def _read(source: str, name: str) -> Any:
    """The content of a model's JSON file, or None if the model has no such file."""
    try:
        path = cached_file(source, name)
    except OSError:
        return None
    return path and json.loads(Path(path).read_bytes())


_CHARACTERS_PER_TOKEN = 4


class Embedder(Protocol):
    def embed(self, texts: list[str]) -> torch.Tensor:
        """A unit vector for each text, on the CPU."""


def distance(first: torch.Tensor, second: torch.Tensor) -> float:
    """The cosine distance of two unit vectors, scaled to lie between 0 and 1."""
    return max(0.0, (1 - float(first @ second)) / 2)


class SentenceEmbedder:
    """Embeds texts with a sentence-transformers model."""

    def __init__(self, source: EmbedderSource, hardware: Hardware) -> None:
        """`source` is a folder or Hub id, or a `SentenceTransformer`, which stays on its own device."""
        if isinstance(source, str | os.PathLike):
            source = from_folder_or_hub(load_embedder, source, "--embedder", device=str(hardware.device))
            source = for_inference(source, hardware)
        self.model: Any = source
        self.hardware = hardware

    def embed(self, texts: list[str]) -> torch.Tensor:
        if isinstance(self.model, MeanPooled):
            return normalize(self.model.embed(texts, self.hardware))
        window = self.model.max_seq_length or 512
        lengths = [min(window, 2 + len(text) // _CHARACTERS_PER_TOKEN) for text in texts]
        return torch.stack(map_by_length(self._encode, texts, lengths, self.hardware.token_budget))

    def _encode(self, texts: list[str]) -> torch.Tensor:
        with self.hardware.reduced_precision():
            vectors = self.model.encode(texts, batch_size=len(texts), convert_to_tensor=True, show_progress_bar=False)
        return normalize(vectors.float().cpu())


class ClassifierEmbedder:
    """Embeds a text as the last hidden state of the classifier's [CLS] token."""

    def __init__(self, classifier: TransformerClassifier) -> None:
        self.classifier = classifier

    @torch.inference_mode()
    def embed(self, texts: list[str]) -> torch.Tensor:
        tokens = self.classifier.tokenize(texts)
        return torch.stack(map_by_length(self._summaries, tokens, list(map(len, tokens)), self.classifier.budget))

    def _summaries(self, batch: list[Tokens]) -> torch.Tensor:
        classifier = self.classifier
        with classifier.hardware.reduced_precision():
            states = classifier.model.base_model(**classifier.tensors(batch), return_dict=True).last_hidden_state
        return normalize(states[range(len(batch)), list(map(classifier.summary_place, batch))].float().cpu())
