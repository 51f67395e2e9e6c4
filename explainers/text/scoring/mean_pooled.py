"""The commonest kind of sentence transformer, run by transformers alone.

Importing sentence-transformers takes longer than explaining a sentence. It still loads every other kind.
"""

import json
import os
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils import cached_file

from explainers.core.runtime.batching import chunks, map_by_length
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.network import padded
from lightning_modules.pretrained import NO_HUB_KERNELS

_ENCODERS = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta")
_STEPS = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]


class MeanPooled(torch.nn.Module):
    """The mean of an encoder's last states."""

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
            for some in chunks(texts, 32)  # An encoding holds on to all that was cut off.
            for ids in self.tokenizer(some, truncation=True, max_length=self.window, **unwanted)["input_ids"]
        ]
        with hardware.approximately():
            return torch.stack(map_by_length(self._means, rows, list(map(len, rows)), hardware.token_budget))

    def _means(self, rows: list[list[int]]) -> torch.Tensor:
        present = padded([[1] * len(row) for row in rows], 0, self.encoder.device)
        ids = padded(rows, self.tokenizer.pad_token_id, self.encoder.device)
        states = self.encoder(input_ids=ids, attention_mask=present, return_dict=True).last_hidden_state.float()
        return ((states * present[..., None]).sum(dim=1) / present.sum(dim=1, keepdim=True)).cpu()


def load_embedder(source: str, device: str) -> Any:
    """A `MeanPooled` if the files ask for nothing more, and else a `SentenceTransformer`."""
    config = _read(source, "config.json") or {}
    causal = any(name.endswith("ForCausalLM") for name in config.get("architectures") or ())
    if config.get("model_type") in _ENCODERS and not causal and (settings := _mean_pooling(source)) is not None:
        return MeanPooled(source, settings.get("max_seq_length"))
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(source, device=device, model_kwargs={**NO_HUB_KERNELS})


def _mean_pooling(source: str) -> dict[str, Any] | None:
    """The encoder's settings, if its states are averaged and nothing else is done. So it is for a bare encoder."""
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
    try:
        path = cached_file(source, name)
    except OSError:
        return None
    return path and json.loads(Path(path).read_bytes())
