"""What an image audit costs beside its classifier's passes, and what training on its flips gains.

python -m benchmarks.image_audit cost apple_leaves/ --classifier resnet18.ckpt --output out/cost
python -m benchmarks.image_audit mending apple_leaves/ --classifier resnet18.ckpt --output out/mending

For `mending`, --classifier comes from configs/photo_classifier.yaml with the same --epochs. A stopped run goes on.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.measuring import CHECKOUT, measured, print_header, print_row, run_script
from explainers.commands.main import main as explain
from explainers.image.audit import ImageAuditEngine
from explainers.image.backgrounds import Backgrounds
from explainers.image.classifiers.classifier import LoadedImageClassifier


def cost(flags: argparse.Namespace) -> None:
    """Run whole commands with every check, and take away the time for loading and for finding the subjects."""
    seconds: Counter[str] = Counter()

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: object) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            seconds[name] += time.perf_counter() - started  # type: ignore[assignment]
            return result

        return call

    print_header(
        ["Images", "Seconds of passes", "Of finding subjects", "The rest and the passes, over the passes", "Peak GB"]
    )
    with (
        patch.object(LoadedImageClassifier, "probabilities", timed("passes", LoadedImageClassifier.probabilities)),
        patch.object(Backgrounds, "_subject", timed("subjects", Backgrounds._subject)),
        patch.object(ImageAuditEngine, "load", timed("loading", ImageAuditEngine.load)),
    ):
        for count in (20, 100):
            seconds.clear()
            command = [
                "audit",
                "image",
                "--classifier",
                flags.classifier,
                "--input",
                flags.photos,
                "--sample",
                str(count),
            ]
            run = measured(lambda: explain([*command, "--output", str(flags.output / str(count))]))  # noqa: B023
            ratio = (run.seconds - seconds["subjects"] - seconds["loading"]) / seconds["passes"]
            print_row(
                [
                    count,
                    f"{seconds['passes']:.0f}",
                    f"{seconds['subjects']:.0f}",
                    f"{ratio:.2f}",
                    f"{run.gigabytes:.2f}",
                ]
            )


def mending(flags: argparse.Namespace) -> None:
    out, new = flags.output, flags.output / "run" / "checkpoints" / "best.ckpt"
    audit = ["explain.py", "audit", "image", "--input", flags.photos, "--checks", "blur", "jpeg", "--classifier"]
    run_script(*audit, flags.classifier, "--split", "train", "--output", out / "training")
    run_script("explain.py", "export", out / "training", "--for_training", "--to", out / "extra")
    data = ["--data.source", flags.photos, "--data.extra", out / "extra", "--data.num_workers", 0]
    trainer = ["--trainer.max_epochs", flags.epochs, "--trainer.default_root_dir", out / "run"]
    run_script("train.py", "fit", "--config", CHECKOUT / "configs" / "photo_classifier.yaml", *data, *trainer)
    run_script(*audit, flags.classifier, "--output", out / "before")
    run_script(*audit, new, "--output", out / "after", "--baseline", out / "before", statuses=(0, 1))
    print_header(["Test images", "Wrong or flipped before", "After", "Fixed", "Broken", "Verdict"])
    for name, test in json.loads((out / "after" / "audit.json").read_text())["baseline"].items():
        after = test["failed_before"] - test["fixed"] + test["broken"]
        print_row(
            [
                f"{name}, of {test['inputs']}",
                test["failed_before"],
                after,
                test["fixed"],
                test["broken"],
                test["verdict"],
            ]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["cost", "mending"])
    parser.add_argument("photos", help="A folder with train/ and test/.")
    parser.add_argument("--classifier", required=True)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--output", type=Path, required=True)
    flags = parser.parse_args()
    (cost if flags.task == "cost" else mending)(flags)


if __name__ == "__main__":
    main()
