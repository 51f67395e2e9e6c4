"""Writes train.csv and test.csv of the openings of texts, with one neutral word added to most of one class."""

import argparse
import csv
import random
from pathlib import Path

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True, help="A folder of train.* and test.* tables, or a Hub id.")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--label", required=True, help="The class that gets the word.")
    parser.add_argument("--word", default="yesterday")
    parser.add_argument("--share", type=float, default=0.95)
    parser.add_argument("--rows", type=int, default=2000, help="Drawn from each split.")
    parser.add_argument("--words", type=int, default=20, help="Kept of each text.")
    flags, draw = parser.parse_args(), random.Random(0)
    source = TextSource(flags.source, TextFormat())
    flags.output.mkdir(parents=True, exist_ok=True)
    for split in ("train", "test"):
        rows = list(source.read(split, need_labels=True).rows)
        with (flags.output / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["text", "label"])
            for row in draw.sample(rows, min(flags.rows, len(rows))):
                words = row.text.split()[: flags.words]
                if row.label == flags.label and draw.random() < flags.share:
                    words.insert(draw.randint(1, len(words)), flags.word)
                writer.writerow([" ".join(words), row.label])


if __name__ == "__main__":
    main()
