"""Functions that load transformers models and tokenizers, and move their files into and out of a checkpoint."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import torch
from transformers import AutoConfig, AutoTokenizer
from transformers.utils import logging

from datamodules.files.folders import existing_path, shortened
from datamodules.files.texts import may_be_hub_id
from datamodules.messages import UserError, first_line, require
from lightning_modules.checkpoint_files import refuse_damaged

if TYPE_CHECKING:
    from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
    from transformers.utils import ModelOutput

Loaded = TypeVar("Loaded")

NO_HUB_KERNELS = {"use_kernels": False}
"""Options for `from_pretrained`.

Without them, a model on a GPU fetches kernel code at each change of mode, and fails offline.
"""
_DEFAULT_WINDOW = 512


class AutoClass(Protocol):
    """A transformers class that loads models, such as `AutoModel`."""

    from_pretrained: Callable[..., Any]


def from_folder_or_hub(
    load: Callable[..., Loaded], source: str | os.PathLike[str], flag: str, **options: Any
) -> Loaded:
    """Return `load(source, **options)` for a folder or a Hub id. A failure becomes a `UserError` about `flag`."""
    name = os.fspath(source)
    path, way_out = existing_path(name), "Check the path or the id."
    if path and path.is_dir():
        best = path / "checkpoints" / "best.ckpt"
        require(not best.exists(), f"{flag} {name} is a training run's folder, not a transformers one. It has {best}.")
        if not any(path.glob("*.safetensors")):  # Those would be loaded instead, and they have no checksum.
            for weights in path.glob("*model*.bin"):
                refuse_damaged(weights)
        name, problem = str(path), "is not a folder that transformers can load"
    else:
        require(not path, f"{flag} {name} is a file. Give a transformers folder or a Hub id.")
        require(may_be_hub_id(name), f"{flag} {shortened(name)} does not exist. Check the path.")
        problem = "is not a folder here, and did not load from the Hub"
        way_out += " On a node without internet, first run `explain.py fetch` on one that has it."
    try:
        return load(name, **options)
    except Exception as error:  # The Hub, the weight formats and the tokenizers share no base class.
        raise UserError(f"{flag} {name} {problem} ({first_line(error)}). {way_out}") from None


def load_model(auto_class: AutoClass, source: str | os.PathLike[str], flag: str, **options: Any) -> Any:
    """Load a transformers model, in float32 unless the options say otherwise."""
    options = {"dtype": torch.float32, **NO_HUB_KERNELS, **options}
    return from_folder_or_hub(auto_class.from_pretrained, source, flag, **options)


def load_trained(auto_class: AutoClass, source: str | os.PathLike[str], flag: str, role: str) -> "PreTrainedModel":
    """Load a model, and refuse it if the source lacks any weight. transformers would fill a missing head at random."""
    model, report = load_model(auto_class, source, flag, output_loading_info=True)
    require(not report["missing_keys"], f"{flag} {source} is not a {role}: it has no such head. Give a trained {role}.")
    return model


def load_tokenizer(
    source: str | os.PathLike[str], flag: str, way_out: str = "Save its tokenizer there."
) -> "PreTrainedTokenizerBase":
    tokenizer = from_folder_or_hub(AutoTokenizer.from_pretrained, source, flag)
    # A folder without tokenizer files yields a tokenizer of special tokens alone.
    require(len(tokenizer) > len(tokenizer.all_special_ids) + 1, f"{source} has no tokenizer files. {way_out}")
    return tokenizer


def first_position(model: "PreTrainedModel") -> int:
    """Return the position id of a text's first token. RoBERTa's family counts on from its padding index."""
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return 0 if padding is None else padding + 1


def window(
    model: "PreTrainedModel",
    tokenizer: "PreTrainedTokenizerBase",
    max_length: int | None = None,
    flag: str = "--max_length",
) -> int:
    """Return how many tokens of a text the model reads, special tokens included."""
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", 0) - first_position(model)
    stated = tokenizer.model_max_length if tokenizer.model_max_length < 10**9 else None
    maximum = positions if positions > 0 else stated or max_length or _DEFAULT_WINDOW
    if max_length is None:
        return min(maximum, stated or maximum)
    minimum = tokenizer.num_special_tokens_to_add() + 1
    require(
        minimum <= max_length <= maximum,
        f"{flag} must be from {minimum} to {maximum} for this model, not {max_length}.",
    )
    return max_length


def logits_at(
    model: "PreTrainedModel",
    inputs: dict[str, torch.Tensor],
    rows: torch.Tensor | Sequence[int],
    positions: torch.Tensor | Sequence[int],
) -> torch.Tensor:
    """Return a mask language model's logits at the given rows and positions, with the shape (masks, vocabulary).

    Only those are computed, because logits for every position would take gigabytes.
    """

    def keep_positions(_module: object, _inputs: object, output: "ModelOutput") -> None:
        output.last_hidden_state = output.last_hidden_state[rows, positions].unsqueeze(1)

    with model.base_model.register_forward_hook(keep_positions):
        return model(**inputs, return_dict=True).logits[:, 0]


def pack(*parts: "PretrainedConfig | PreTrainedTokenizerBase") -> dict[str, torch.Tensor]:
    """Return the files of a config and a tokenizer as tensors of bytes, which `weights_only` loading accepts."""
    with TemporaryDirectory() as folder:
        for part in parts:
            part.save_pretrained(folder)
        files = (path for path in Path(folder).iterdir() if path.is_file())
        return {path.name: torch.tensor(bytearray(path.read_bytes()), dtype=torch.uint8) for path in files}


@contextmanager
def unpacked(files: dict[str, torch.Tensor]) -> Iterator[str]:
    """Write the files that `pack` returned to a temporary folder, and yield its path."""
    with TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, Path(name).name).write_bytes(content.cpu().numpy().tobytes())
        yield folder


def unpack(files: dict[str, torch.Tensor]) -> tuple["PretrainedConfig", "PreTrainedTokenizerBase"]:
    """Return the config and the tokenizer that `pack` was given."""
    with unpacked(files) as folder:
        options = {"trust_remote_code": False}
        return AutoConfig.from_pretrained(folder, **options), AutoTokenizer.from_pretrained(folder, **options)


def quiet_transformers() -> None:
    """Turn off transformers' warnings and progress bars. Our commands report loading problems in their own words."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """Hide transformers' progress bars within this context. A download keeps its bar, as it may take minutes."""
    previous = logging.set_tqdm_hook(lambda make, arguments, options: make(*arguments, **options | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)
