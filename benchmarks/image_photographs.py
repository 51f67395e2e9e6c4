"""One image method on test photographs, each aimed at its runner-up, with a sheet of results drawn at random.

Flags that it does not know go to `explain.py image`. A run that was stopped goes on where it was.
"""

import argparse
import json
import random
from pathlib import Path

from PIL import Image

from benchmarks.measuring import measured, print_header, print_row
from explainers.commands.main import main as explain
from explainers.image.findings import VISIBLE_BACKGROUND
from explainers.kinds import open_results

DRAWN, SIDE = 12, 112
COLUMNS = {"success": ".0%", "ssim": ".3f", "area": ".0%", "perceptual_distance": ".3f", "transfer": ".0%"}


def save_drawn(folder: Path) -> None:
    """Each query above its counterfactual."""
    records = [json.loads(line) for line in (folder / "explanations.jsonl").read_bytes().splitlines()]
    found = [record for record in records if record["counterfactuals"]]
    sheet = Image.new("RGB", (DRAWN * SIDE, 2 * SIDE), "white")
    for column, record in enumerate(random.Random(0).sample(found, min(DRAWN, len(found)))):
        print(f"{column + 1}: {record['prediction']} to {record['target']}")
        for row, path in enumerate((record["image"], record["counterfactuals"][0]["image"])):
            sheet.paste(Image.open(folder / path).resize((SIDE, SIDE)), (column * SIDE, row * SIDE))
    sheet.save(folder / "drawn.jpg", quality=88)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("photos", help="A folder with train/ and test/.")
    parser.add_argument("--judge", required=True, help="A classifier of another architecture.")
    parser.add_argument("--output", type=Path, required=True)
    flags, others = parser.parse_known_args()
    sources = ["--input", flags.photos, "--train_data", flags.photos, "--output", str(flags.output)]
    run = measured(lambda: explain(["image", *sources, "--sample", "100", *others]))
    explain(["evaluate", str(flags.output), "--judge", flags.judge])
    metrics, timing = (json.loads((flags.output / f"{name}.json").read_text()) for name in ("metrics", "timing"))
    best = [record.counterfactuals[0] for record in open_results(flags.output).explanations() if record.counterfactuals]
    backgrounds = sum((found.background_area or 0) > VISIBLE_BACKGROUND for found in best)
    without = sum(found.subject_area == 0 for found in best)
    print_header(["Images", *COLUMNS, "Judged", "Background changed", "No clear subject", "Peak memory"])
    cells = ["none" if metrics[name] is None else format(metrics[name], form) for name, form in COLUMNS.items()]
    print_row([metrics["inputs"], *cells, metrics["transfer_inputs"], backgrounds, without, f"{run.gigabytes:.2f} GB"])
    if "passes" in timing:
        ratio = timing["seconds"] / timing["classifier_seconds"]
        print(f"{timing['passes'] / timing['inputs']:.0f} passes an image, in {ratio:.2f} times their own time.")
    save_drawn(flags.output)


if __name__ == "__main__":
    main()
