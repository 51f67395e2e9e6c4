"""Throughput on a GPU, with full-size models of random weights. It needs no download.

Such a classifier cannot be flipped, so every text gets the same number of expansions, about what a review needs.
No image's guides are filtered either, since they would be drawn again ten times. The editor seldom stops by
itself, so each rewrite has about the greatest length allowed.
"""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torchvision
import transformers
from PIL import Image, ImageDraw

from benchmarks.measuring import CHECKOUT, measured, print_header, print_row
from benchmarks.random_models import random_texts, save_mnist_models, save_text_models
from explainers import CVC, TIGTEC, TableCVC
from explainers.core.runtime.hardware import Hardware
from explainers.text.chat.local import LocalChat
from explainers.text.chat.messages import ChatRequest
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.editor import RewritePrompt
from explainers.text.engine import TextEngine
from explainers.text.models import LoadedTextModels
from explainers.text.settings import PRESETS, TextModels
from lightning_modules.command import main as train
from lightning_modules.pretrained import quiet_transformers

EXPANSIONS = 3
WORDS = 70


class OneAtATime(Hardware):
    @property
    def token_budget(self) -> int:
        return 1


def seconds_each(explainer: Any, inputs: Any) -> float:
    explainer.explain(inputs[-1])  # The first call sets up torch's kernels.
    return measured(lambda: list(explainer.explain_many(inputs[:-1]))).seconds / (len(inputs) - 1)


def texts(folder: Path, accelerator: Any, count: int, tiny: bool) -> None:
    models = save_text_models(folder, tiny=tiny)
    cases = [
        ("`default`, bf16-mixed", "default", Hardware(accelerator, "bf16-mixed"), count),
        ("`default`", "default", Hardware(accelerator, 32), count),
        ("`specific`", "specific", Hardware(accelerator, 32), max(1, count // 4)),
        ("`specific`, one candidate at a time", "specific", OneAtATime(accelerator, 32, 1), max(1, count // 64)),
    ]
    print_header(["Search", "Texts", "Texts a second"])
    for name, preset, hardware, some in cases:
        settings = replace(PRESETS[preset], early_stop=EXPANSIONS * PRESETS[preset].beam_width, margin=0.49)
        sources = TextModels(models["mask_model"], models["embedder"])
        classifier = load_text_classifier(models["classifier"], hardware)
        engine = TextEngine(LoadedTextModels(classifier, sources, hardware), settings)
        seconds = seconds_each(TIGTEC(engine), random_texts(some + 1, WORDS, among=5000))
        print_row([name, some, f"{1 / seconds:.2f}"])


def rewrites(folder: Path, accelerator: Any, count: int, tiny: bool) -> None:
    """By an editor of SmolLM2-360M's size."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(save_text_models(folder, tiny=True)["classifier"])
    tokenizer.chat_template = "{% for one in messages %}{{ one.content }} {% endfor %}"
    width, depth = (60, 1) if tiny else (960, 32)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=width * 8 // 3,
        num_hidden_layers=depth,
        num_attention_heads=15,
        num_key_value_heads=5,
    )
    for part in (tokenizer, transformers.LlamaForCausalLM(config)):
        part.save_pretrained(folder / "editor")
    orders = [RewritePrompt(text, "negative", "positive") for text in random_texts(count, WORDS, among=5000)]
    requests = [ChatRequest(order.turns(None), len(order.text)) for order in orders]
    print_header(["Editor at precision", "Rewrites", "Rewrites a second"])
    for hardware in (Hardware(accelerator, 32), Hardware(accelerator, "bf16-mixed")):
        chat = LocalChat(folder / "editor", "--editor", hardware)
        chat.answer(requests[:1])
        print_row([hardware.precision, count, f"{count / measured(partial(chat.answer, requests)).seconds:.2f}"])


def images(folder: Path, accelerator: Any, count: int, tiny: bool) -> None:
    classifier, c2c_vae = save_mnist_models(folder)
    print_header(["CVC at precision", "Images", "Images a second"])
    for precision in (32, "bf16-mixed"):
        cvc = CVC.load(classifier, c2c_vae, accelerator=accelerator, precision=precision, filter_guides=False)
        print_row([precision, count, f"{1 / seconds_each(cvc, torch.rand(count + 1, 1, 28, 28)):.0f}"])


class Redness(torch.nn.Module):
    """It costs what a ResNet-18 does, and goes by the red pixels, so that it can be flipped."""

    def __init__(self) -> None:
        super().__init__()
        self.ballast = torchvision.models.resnet18(num_classes=2)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        odds = 500 * ((images[:, 0] - images[:, 1] > 0.3).float().mean(dim=(1, 2)) - 0.01)
        return torch.stack([-odds, odds], dim=1) / 2 + self.ballast(images).tanh() / 100


def leaf(number: int, side: int) -> Image.Image:
    """A green disc. Every other one has a red spot."""
    random = np.random.default_rng(number)
    picture = Image.fromarray(random.integers(110, 124, (side, side, 3), dtype=np.uint8))
    for colour, radius in [("green", 0.35), ("red", 0.1)][: 1 + number % 2]:
        ImageDraw.Draw(picture).circle(tuple(side * random.uniform(0.4, 0.6, 2)), side * radius, colour)
    return picture


def photographs(folder: Path, accelerator: Any, count: int, tiny: bool) -> None:
    """With features of DINOv2-small's size."""
    side, guides, width, depth = (32, 8, 36, 1) if tiny else (224, 100, 384, 12)
    config = transformers.Dinov2Config(hidden_size=width, num_hidden_layers=depth, num_attention_heads=6)
    transformers.Dinov2Model(config).save_pretrained(folder / "features")
    for number in range(guides):
        (own := folder / "leaves" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        leaf(number, side).save(own / f"{number}.png")
    queries = [leaf(guides + number, side) for number in range(count + 1)]
    sources: dict[str, Any] = {"train_data": folder / "leaves", "feature_model": folder / "features", "size": side}
    print_header(["Regions at precision", "Photographs", "Photographs a second"])
    for precision in (32, "bf16-mixed"):
        regions = CVC.load(Redness().eval(), **sources, accelerator=accelerator, precision=precision)
        print_row([precision, count, f"{1 / seconds_each(regions, queries):.2f}"])


def rows(folder: Path, accelerator: Any, count: int, tiny: bool) -> None:
    """These models are trained, which takes seconds."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(max(1000, count + 1), 12)).round(2)).add_prefix("x")
    table.assign(label=np.where(table["x0"] + table["x1"] > 0, "high", "low")).to_csv(folder / "rows.csv", index=False)

    def trained(kind: str, *more: object) -> Path:
        data = ["--data.source", folder / "rows.csv", "--data.label_column=label", "--trainer.max_epochs=3"]
        trainer = ["--trainer.accelerator", accelerator, "--trainer.devices=1", "--trainer.default_root_dir"]
        config = CHECKOUT / "configs" / f"{kind}.yaml"
        with redirect_stdout(sys.stderr):
            train([str(one) for one in ("fit", "--config", config, *data, *more, *trainer, folder / kind)])
        return folder / kind / "checkpoints" / "best.ckpt"

    classifier = trained("table_classifier")
    c2c_vae = trained("table_c2c_vae", "--model.vae", trained("table_vae"))
    print_header(["A table's guides", "Rows", "Rows a second"])
    for name, source in [("Real rows", None), ("The C2C-VAE's", c2c_vae)]:
        cvc = TableCVC.load(classifier, folder / "rows.csv", source, label_column="label", accelerator=accelerator)
        print_row([name, count, f"{1 / seconds_each(cvc, table[: count + 1].to_dict('records')):.0f}"])


def main() -> None:
    parts = {texts: 256, rewrites: 64, images: 10_000, photographs: 128, rows: 2000}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accelerator", default="cuda", help="cpu tries the script without a GPU.")
    parser.add_argument("--tiny", action="store_true", help="Smaller models, for such a try.")
    for part, count in parts.items():
        parser.add_argument(f"--{part.__name__}", type=int, default=count, help="How many; 0 for none.")
    flags = parser.parse_args()
    quiet_transformers()
    device = Hardware(flags.accelerator).device
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else device)
    for part in parts:
        if count := getattr(flags, part.__name__):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder), flags.accelerator, count, flags.tiny)


if __name__ == "__main__":
    main()
