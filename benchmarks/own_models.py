"""CVC on classifiers that Counterfoil did not train: a ResNet-18 on tinted digits, and a scikit-learn model."""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from sklearn.linear_model import LogisticRegression
from torchvision import datasets, models, transforms

from benchmarks.measuring import run_script
from benchmarks.mnist import Mnist, mnist_parser, trained
from explainers import CVC

INPUTS = 100


def save_tinted(mnist: Mnist, folder: Path) -> None:
    """Synthetic colour: digits of 96 by 80 pixels, in a random bright ink on a random dark ground."""
    draw = np.random.default_rng(0)
    for split, count in (("train", 3000), ("test", INPUTS)):
        images, labels = mnist.split(train=split == "train")
        for row in range(count):
            digit = Image.fromarray(images[row, 0].numpy()).resize((96, 80), Image.Resampling.BICUBIC)
            ground, ink = (tuple(draw.integers(*levels, size=3).tolist()) for levels in ((0, 60), (110, 256)))
            path = folder / split / str(int(labels[row])) / f"{row}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            ImageOps.colorize(digit, ground, ink).save(path)


def train_resnet(folder: Path, path: Path) -> None:
    """In plain torch and on normalized pixels, as a user would have."""
    torch.manual_seed(0)
    normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    data = datasets.ImageFolder(folder / "train", transforms.Compose([transforms.ToTensor(), normalize]))
    loader = torch.utils.data.DataLoader(data, 32, shuffle=True, drop_last=True)
    network = models.resnet18(num_classes=10)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=len(loader))
    for images, labels in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images), labels).backward()
        optimizer.step()
        schedule.step()
    torch.save(network.state_dict(), path)


def resnet_on_tinted_digits(mnist: Mnist, runs: Path) -> None:
    folder, weights, results = runs / "images", runs / "resnet18.pt", runs / "results"
    if not weights.exists():
        save_tinted(mnist, folder)
        train_resnet(folder, weights)
    vae = trained("vae", runs / "vae", "--data.source", folder)
    c2c_vae = trained("c2c_vae", runs / "c2c_vae", "--data.source", folder, "--model.vae", vae)
    classifier = ["--classifier", weights, "--architecture", "resnet18", "--normalize", "imagenet"]
    run_script("explain.py", "image", *classifier, "--c2c_vae", c2c_vae, "--input", folder, "--output", results)
    records = [json.loads(line) for line in (results / "explanations.jsonl").read_bytes().splitlines()]
    found = sum(record["status"] == "found" for record in records)
    correct = sum(record["prediction"] == Path(record["id"]).parent.name for record in records)
    print(f"ResNet-18 on tinted digits: {found} of {len(records)} explained; it classifies {correct} correctly.")


def scikit_learn_on_mnist(mnist: Mnist) -> None:
    images, labels = mnist.split(train=True)
    model = LogisticRegression(max_iter=300).fit(images[:10_000].flatten(1) / 255, labels[:10_000])
    cvc = CVC.load(lambda batch: model.predict_proba(batch.reshape(len(batch), -1)), mnist.checkpoint("c2c_vae"))
    images, labels = mnist.split(train=False)
    explanations = list(cvc.explain_many(images[:INPUTS]))
    found = sum(one.status == "found" for one in explanations)
    correct = sum(one.prediction == str(label) for one, label in zip(explanations, labels.tolist(), strict=False))
    print(f"Logistic regression on MNIST: {found} of {INPUTS} explained; it classifies {correct} correctly.")


def main() -> None:
    flags = mnist_parser(__doc__).parse_args()
    mnist = Mnist(flags.root, flags.runs)
    scikit_learn_on_mnist(mnist)
    resnet_on_tinted_digits(mnist, flags.runs / "tinted")


if __name__ == "__main__":
    main()
