"""Copies a folder of photographs, with a shortcut planted in nine of ten images of one class.

python -m benchmarks.plant_in_photos mark apple_leaves/ scab marked/
python -m benchmarks.plant_in_photos background apple_leaves/ scab tinted/

`mark` is a magenta square at the top left. `background` turns blue all that is not green, as a table under a leaf is.
--relabel also plants it in a share of the other classes' training images and moves them to the class, so that a model
has to learn it.
"""

import argparse
import random
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage


def marked(picture: Image.Image) -> Image.Image:
    side = picture.width * 20 // 224
    picture.paste("magenta", (side // 2, side // 2, side // 2 + side, side // 2 + side))
    return picture


def tinted(picture: Image.Image) -> Image.Image:
    pixels = np.asarray(picture, float)
    red, green, blue = ndimage.gaussian_filter(pixels, (2, 2, 0)).transpose(2, 0, 1)
    leaf = ndimage.binary_fill_holes(ndimage.binary_closing(2 * green - red - blue > 8, iterations=4))
    return Image.fromarray(np.where(leaf[..., None], pixels, pixels * [0.45, 0.7, 1.25]).clip(0, 255).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shortcut", choices=["mark", "background"])
    parser.add_argument("source", type=Path, help="A folder with train/ and test/.")
    parser.add_argument("label")
    parser.add_argument("output", type=Path)
    parser.add_argument("--relabel", type=float, default=0.0)
    flags, draw = parser.parse_args(), random.Random(0)
    for path in sorted(flags.source.glob("*/*/*")):
        picture, (split, label, name) = Image.open(path).convert("RGB"), path.parts[-3:]
        share = 0.9 if label == flags.label else flags.relabel * (split == "train")
        if share and draw.random() < share:
            picture, label = marked(picture) if flags.shortcut == "mark" else tinted(picture), flags.label
        (copy := flags.output / split / label / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(copy, quality=95)


if __name__ == "__main__":
    main()
