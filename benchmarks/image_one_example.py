"""Digits carried to a class of which the explainer has seen one image, and to a class of which it has seen many."""

from pathlib import Path

import torch
from PIL import Image

from benchmarks.measuring import CHECKOUT, print_header, print_row
from benchmarks.mnist import Mnist, mnist_parser
from explainers import CVC
from explainers.core.judges import Judge
from explainers.core.runtime.hardware import Hardware
from explainers.image.classifiers.loading import load_image_classifier
from explainers.image.drawing import contact_sheet
from explainers.image.metrics import ImageMetrics, as_compared_model
from explainers.image.training_images import TrainingRows
from lightning_modules.command import main as train

RARE, COMMON = 8, 3
PER_CLASS, PER_CLASS_FOR_REGIONS, QUERIES = 400, 30, 40
EPOCHS = {"cnn": 3, "mlp": 5, "vae": 10, "c2c_vae": 4}


def written(folder: Path, mnist: Mnist, per_class: int, rare: int) -> Path:
    """The first training images of each class."""
    images, labels = mnist.split(train=True)
    for digit in range(10) if not folder.exists() else ():
        (folder / str(digit)).mkdir(parents=True)
        for number, pixels in enumerate(images[labels == digit][: rare if digit == RARE else per_class]):
            Image.fromarray(pixels[0].numpy()).save(folder / str(digit) / f"{number}.png")
    return folder


def trained(runs: Path, name: str, config: str, source: Path, *flags: str) -> Path:
    where = ["--data.source", str(source), "--trainer.default_root_dir", str(runs / name)]
    train(
        ["fit", "--config", f"{CHECKOUT}/configs/{config}.yaml", *where, f"--trainer.max_epochs={EPOCHS[name]}", *flags]
    )
    return runs / name / "checkpoints" / "best.ckpt"


def main() -> None:
    flags = mnist_parser(__doc__).parse_args()
    mnist, runs = Mnist(flags.root, flags.runs), flags.runs / "one_example"
    whole, cut = written(runs / "whole", mnist, PER_CLASS, PER_CLASS), written(runs / "cut", mnist, PER_CLASS, 1)
    cnn, mlp = (trained(runs, name, "image_classifier", whole, "--model.architecture", name) for name in ("cnn", "mlp"))
    c2c_vae = trained(runs, "c2c_vae", "c2c_vae", cut, "--model.vae", str(trained(runs, "vae", "vae", cut)))
    explainers = {
        "cvc": CVC.load(cnn, c2c_vae),
        "cvc --by_regions": CVC.load(cnn, c2c_vae, by_regions=True),
        "regions": CVC.load(cnn, train_data=written(runs / "few", mnist, PER_CLASS_FOR_REGIONS, 1)),
    }
    judge = load_image_classifier(mlp, Hardware(), TrainingRows(whole, flags.root).domain)
    evaluation = ImageMetrics(judge.classes, "", Judge(as_compared_model(judge), judge.classes), None)
    images, labels = mnist.split(train=False)
    queries = images[~torch.isin(labels, torch.tensor([RARE, COMMON]))][:QUERIES]
    print_header(["Target", "Method", "Valid", "SSIM", "Area", "Transfer"])
    for target in (RARE, COMMON):
        for number, (name, explainer) in enumerate(explainers.items()):
            explanations = list(explainer.explain_many(queries, str(target)))
            found = evaluation.of(explanations, {})
            forms = {"success": ".0%", "ssim": ".3f", "area": ".0%", "transfer": ".0%"}
            cells = ["none" if found[key] is None else format(found[key], form) for key, form in forms.items()]
            print_row([target, f"`{name}`", *cells[:-1], f"{cells[-1]} of {found['transfer_inputs']}"])
            contact_sheet(explanations[:10]).save(runs / f"to_{target}_{number}.png")


if __name__ == "__main__":
    main()
