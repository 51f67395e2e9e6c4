"""Each kind of input and each audit, with a small classifier of three classes, for the test of every step."""

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from explainers import CVC, TIGTEC, ImageAudit, TableAudit, TableCVC, TextAudit
from tests import tiny

CLASSES = ["low", "middle", "high"]
ROWS = 6
IDS = ["a", "a", "b", "b", "c", "c"]
"""Ids may repeat. An image's id is its path, so there the files' names do."""
LABELS = [CLASSES[number % 3] for number in range(ROWS)]


def answers(scores, shift):
    """The middle class wins around a score of 0. The process dies once the file that KILL_AT names has two lines."""
    if (journal := Path(os.environ.get("KILL_AT", ""))).is_file() and journal.read_bytes().count(b"\n") >= 2:
        os.kill(os.getpid(), signal.SIGKILL)
    odds = np.exp(-4 * np.abs(np.asarray(scores, float)[:, None] + shift - [-1, 0, 1]))
    return [dict(zip(CLASSES, row.tolist(), strict=True)) for row in odds / odds.sum(axis=1, keepdims=True)]


def by_words(texts, shift=0.0):
    weights = dict.fromkeys([*tiny.PRAISE, "He"], 1) | dict.fromkeys(tiny.BLAME, -1)
    return answers([sum(weights.get(word, 0) for word in text.split()) for text in texts], shift)


def by_brightness(images, shift=0.0):
    return answers((images.mean(axis=(1, 2, 3)) - 0.5) / 0.3, shift)


def by_hours(rows, shift=0.0):
    return answers((rows["hours"] - 40) / 15 + 0.6 * (rows["sex"] == "male"), shift)


def words_judge(texts):
    return by_words(texts, 0.05)


def brightness_judge(images):
    return by_brightness(images, 0.05)


def hours_judge(rows):
    return by_hours(rows, 0.05)


def write_texts(folder):
    texts = [f"She saw {article} {word} film" for article in ("a", "the") for word in ("bad", "long", "good")]
    tiny.write_csv(folder / "texts.csv", list(zip(IDS, texts, LABELS, strict=True)), ["id", "text", "label"])
    return ["--input", folder / "texts.csv"], texts


def write_images(folder):
    paths = [folder / "images" / label / f"{number // 3}.png" for number, label in enumerate(LABELS)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(number).integers(-9, 10, (132, 132, 3))
        Image.fromarray((51 + 76 * (number % 3) + noise).astype(np.uint8)).save(path)
    return ["--input", folder / "images", "--train_data", folder / "images"], paths


def write_rows(folder):
    rows = pd.DataFrame({"hours": [22, 41, 56, 20, 39, 58], "sex": ["female"] * 5 + ["male"]})
    rows.assign(id=IDS, label=LABELS).to_csv(folder / "rows.csv", index=False)
    return ["--input", folder / "rows.csv"], rows


def write_rows_with_training(folder):
    flags, rows = write_rows(folder)
    return [*flags, "--train_data", folder / "rows.csv"], rows


@dataclass(frozen=True)
class Kind:
    command: str
    """Its words. {name} stands for the model of that name, as a folder or as a Hub id."""
    classifier: Callable
    judge: Callable
    write_inputs: Callable
    """Gives the flags that name the inputs, and the inputs as a program has them."""
    load: Callable
    """From the inputs' folder and the models' folders to the method that takes many inputs."""
    evaluating: str = ""
    fetched: set = field(default_factory=set)
    """The models that it needs from the Hub."""


def load_tigtec(folder, models):
    sources = {"mask_model": models["encoder"], "embedder": models["encoder"]}
    return TIGTEC.load(by_words, **sources, count=1, precision=32, early_stop=12).explain_many


def load_regions(folder, models):
    return CVC.load(by_brightness, train_data=folder / "images", feature_model=models["dinov2"]).explain_many


def load_nearest(folder, models):
    return CVC.load(by_brightness, train_data=folder / "images", method="nearest", size=132).explain_many


def load_table(folder, models):
    return TableCVC.load(by_hours, folder / "rows.csv").explain_many


def load_image_audit(folder, models):
    return ImageAudit.load(by_brightness, checks=["brightness"]).audit_many


def load_table_audit(folder, models):
    return TableAudit.load(by_hours, folder / "rows.csv", ["sex"]).audit_many


def load_text_audit(folder, models):
    return TextAudit.load(by_words, checks=["gender"]).audit_many


TEXT = "text --mask_model {encoder} --embedder {encoder} --count 1 --precision 32 --early_stop 12"
NEAREST = "image --method nearest --size 132"
REGIONS = "image --feature_model {dinov2}"
IMAGE_AUDIT = "audit image --checks brightness"
FOR_TEXTS = "--embedder {encoder} --language_model {gpt2}"
FOR_IMAGES = "--perceptual_model null"
KINDS = {
    "text": Kind(TEXT, by_words, words_judge, write_texts, load_tigtec, FOR_TEXTS, {"encoder", "gpt2"}),
    "image": Kind(NEAREST, by_brightness, brightness_judge, write_images, load_nearest, FOR_IMAGES),
    "photograph": Kind(REGIONS, by_brightness, brightness_judge, write_images, load_regions, FOR_IMAGES, {"dinov2"}),
    "table": Kind("table", by_hours, hours_judge, write_rows_with_training, load_table),
    "text audit": Kind("audit text --checks gender", by_words, words_judge, write_texts, load_text_audit, FOR_TEXTS),
    "image audit": Kind(IMAGE_AUDIT, by_brightness, brightness_judge, write_images, load_image_audit, FOR_IMAGES),
    "table audit": Kind("audit table --columns sex", by_hours, hours_judge, write_rows, load_table_audit),
}
