"""The start of `explain.py text` beside a bare prediction, and `default` beside the paper's search, on one thread."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.measuring import CHECKOUT, print_header, print_row

SENTENCE = "I love this movie"
BARE = f"""
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
model, tokenizer = AutoModelForSequenceClassification.from_pretrained(name), AutoTokenizer.from_pretrained(name)
with torch.inference_mode():
    print(model(**tokenizer("{SENTENCE}", return_tensors="pt")).logits.softmax(1))
"""


def cpu_seconds(cache: Path, *arguments: str) -> float:
    environment = os.environ | {"HF_ASSETS_CACHE": str(cache), "OMP_NUM_THREADS": "1"}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *arguments], cwd=CHECKOUT, env=environment, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def start(flags: argparse.Namespace, folder: Path) -> None:
    command = ["explain.py", "text", "--text", SENTENCE]
    rounds = [
        {
            "A bare transformers prediction": cpu_seconds(cache, "-c", BARE),
            "With an empty cache": cpu_seconds(cache, *command),
            "With a warm cache": cpu_seconds(cache, *command),
        }
        for cache in (folder / str(number) for number in range(flags.rounds))
    ]
    print_header(["One sentence", "CPU seconds", "Times the bare one", "Least and most"])
    for name in rounds[0]:
        ratios = [times[name] / next(iter(times.values())) for times in rounds]
        seconds = median(times[name] for times in rounds)
        print_row([name, f"{seconds:.1f}", f"{median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"])


def specific(flags: argparse.Namespace, folder: Path) -> None:
    """The searches take turns, since a machine's speed drifts. The warm one finds on disk what the cold one left."""
    os.environ |= {"HF_ASSETS_CACHE": str(folder), "OMP_NUM_THREADS": "1"}
    from benchmarks.reviews import read_texts
    from explainers import TIGTEC

    presets = {"`specific`": "specific", "`default`, empty cache": "default", "`default`, warm cache": "default"}
    explainers = {name: TIGTEC.load(preset=preset, precision=flags.precision) for name, preset in presets.items()}
    texts, seconds = read_texts(flags.input)[: flags.limit], dict[str, list[float]]()
    for place in range(0, len(texts), flags.turn):
        for name, explainer in explainers.items():
            started = time.process_time()
            list(explainer.explain_many(texts[place : place + flags.turn]))
            seconds.setdefault(name, []).append(time.process_time() - started)
        print("CPU seconds:", *(f"{turns[-1]:.1f}" for turns in seconds.values()), file=sys.stderr)
    print_header(["Preset", "CPU seconds a text", "Times as fast as `specific`"])
    for name, turns in seconds.items():
        print_row([name, f"{sum(turns) / len(texts):.2f}", f"{sum(seconds['`specific`']) / sum(turns):.1f}"])


def main() -> None:
    parts = {part.__name__: part for part in (start, specific)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--rounds", type=int, default=3, help="For start: how often each command runs.")
    parser.add_argument("--input", help="For specific: a table of reviews.")
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--turn", type=int, default=20, help="Texts that a search explains before the next does.")
    parser.add_argument("--precision", default="32")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[flags.part](flags, Path(folder))


if __name__ == "__main__":
    main()
