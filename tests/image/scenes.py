"""Small photographs of a green disc, with or without a red spot, and a classifier that counts red pixels."""

import numpy as np
import torch
from PIL import Image, ImageDraw

from explainers.image.regions.geometry import framed

CLASSES = ["plain", "spotted"]


def scene(seed, spotted, size=(48, 48)):
    random = np.random.default_rng(seed)
    picture = Image.fromarray(random.integers(110, 124, (*size[::-1], 3), dtype=np.uint8))
    x, y = np.array(size) / 2 + random.integers(-3, 4, 2)
    draw = ImageDraw.Draw(picture)
    draw.circle((x, y), 0.33 * min(size), (40, random.integers(140, 170), 50))
    if spotted:
        draw.circle((x + random.integers(-5, 6), y + random.integers(-5, 6)), 0.09 * min(size), (230, 30, 30))
    return picture


def write_scenes(folder, counts=(6, 6), first_seed=100):
    for number, (name, count) in enumerate(zip(CLASSES, counts, strict=True)):
        (folder / name).mkdir(parents=True)
        for seed in range(first_seed, first_seed + count):
            scene(seed + 50 * number, number).save(folder / name / f"{seed}.png")
    return folder


def redness(images):
    """Spotted from a hundredth of the largest square's pixels on."""
    share = (images[:, 0] - images[:, 1] > 0.3).sum(axis=(1, 2)) / min(images.shape[2:]) ** 2
    spotted = 1 / (1 + np.exp(-np.minimum(500 * (share - 0.01), 12)))
    return np.stack([1 - spotted, spotted], axis=1)


def by_greenness(_, pictures):
    """Stands in for `FeatureModel.patches`, with features that tell the disc from what is around it."""
    red, green, blue = torch.stack([framed(picture, 14) for picture in pictures]).flatten(2).unbind(dim=1)
    return torch.stack([(green - torch.maximum(red, blue)).clamp(min=0), torch.ones_like(red)] * 16, dim=-1)
