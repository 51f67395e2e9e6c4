"""The CVC paper's comparison on MNIST: both presets, PIECE, the nearest neighbour, and an ablation of the guide."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.measuring import print_header, print_row
from benchmarks.mnist import Mnist, mnist_parser
from explainers import CVC, ImageExplanation
from explainers.core.judges import Judge
from explainers.core.runtime.hardware import Hardware
from explainers.cvc.queries import Queries
from explainers.cvc.retrieval import GuideBatch
from explainers.image.classifiers.loading import load_image_classifier
from explainers.image.cvc import ImageCodec
from explainers.image.drawing import MOST_ROWS, contact_sheet
from explainers.image.metrics import ImageMetrics, as_compared_model
from explainers.image.training_images import ImageNeighbours, TrainingImages

RANDOM_TARGETS = 200
COLUMNS = {
    "success": ("Valid", "{:.1%}"),
    "seconds": ("Seconds", "{:.3f}"),
    "ssim": ("SSIM", "{:.3f}"),
    "psnr": ("PSNR", "{:.1f}"),
    "mc_mean": ("MC-Mean", "{:.2f}"),
    "mc_std": ("MC-STD", "{:.2f}"),
    "nn_distance": ("NN-Dist", "{:.2f}"),
    "im1": ("IM1", "{:.2f}"),
    "transfer": ("Transfer", "{:.0%}"),
}


@dataclass(frozen=True)
class TrainingGuides:
    """Training images of the target class, in place of the C2C-VAE's guides."""

    codec: ImageCodec
    neighbours: ImageNeighbours
    nearest: bool

    def retrieve(self, queries: Queries, features: torch.Tensor, count: int) -> GuideBatch:
        rows = []
        for pixels, target, generator in zip(queries.inputs, queries.targets.tolist(), queries.generators, strict=True):
            members = self.neighbours.members[target]
            drawn = members[torch.randint(len(members), (count,), generator=generator)]
            rows.append(self.neighbours.nearest(pixels[None], target, count)[0] if self.nearest else drawn)
        query_indices = torch.arange(len(queries), device=features.device).repeat_interleave(count)
        guides = self.neighbours.pixels[torch.cat(rows)].to(features.device)
        return GuideBatch(query_indices, features[query_indices] - self.codec.features(guides))


def methods(mnist: Mnist, neighbours: ImageNeighbours) -> dict[str, CVC]:
    def guided(nearest: bool) -> CVC:
        explainer: Any = mnist.explainer()
        explainer._engine.method.retrieval = TrainingGuides(explainer._engine.method.codec, neighbours, nearest)
        return explainer

    return {
        "`default`": mnist.explainer(),
        "`default --confidence 0`": mnist.explainer(confidence=0),
        "`paper`": mnist.explainer(preset="paper"),
        "PIECE": mnist.explainer("piece"),
        "Nearest neighbour": mnist.explainer("nearest"),
        "`default`, nearest images as guides": guided(nearest=True),
        "`default`, random images as guides": guided(nearest=False),
    }


def query_sets(probabilities: torch.Tensor, labels: torch.Tensor, listed: list[int]) -> dict[str, dict[int, int]]:
    """For each set, the target of each of its test images."""
    predicted, runner_up = probabilities.topk(2).indices.T
    wrong = predicted != labels
    generator = torch.Generator().manual_seed(0)
    drawn = torch.randperm(len(labels), generator=generator)[:RANDOM_TARGETS]
    others = (predicted + torch.randint(1, 10, labels.shape, generator=generator)) % 10
    sets = {
        "piece_digits": (listed, labels.where(wrong, runner_up)),
        "mistakes": (wrong.nonzero()[:, 0].tolist(), labels),
        "random_targets": (drawn.tolist(), others),
    }
    return {name: {row: int(targets[row]) for row in rows} for name, (rows, targets) in sets.items()}


def one_at_a_time(
    explainer: CVC, images: torch.Tensor, targets: dict[int, int]
) -> tuple[list[ImageExplanation], dict[str, float]]:
    before = explainer._engine.timing()
    explanations = [
        replace(explainer.explain(images[row], str(target)), id=str(row)) for row, target in targets.items()
    ]
    return explanations, {name: value - before[name] for name, value in explainer._engine.timing().items()}


def cells(metrics: dict[str, Any]) -> list[str]:
    shown = {
        name: "none" if metrics[name] is None else form.format(metrics[name]) for name, (_, form) in COLUMNS.items()
    }
    shown["transfer"] += f" of {metrics['transfer_inputs']}"
    if "seconds_without_inversion" in metrics:
        shown["seconds"] += f" ({metrics['seconds_without_inversion']:.3f})"
    return list(shown.values())


def main() -> None:
    parser = mnist_parser(__doc__)
    parser.add_argument("--indices", type=Path, required=True, help="PIECE's test digits: a row number on each line.")
    flags = parser.parse_args()
    mnist = Mnist(flags.root, flags.runs)
    training = TrainingImages.read("MNIST", flags.root, None)
    classifier, judge = (
        load_image_classifier(mnist.checkpoint(name), Hardware(), lambda _: training.domain) for name in ("cnn", "mlp")
    )
    images, labels = mnist.split(train=False)
    for name, model in (("CNN", classifier), ("Judge", judge)):
        print(f"{name} test accuracy: {(model.probabilities(images).argmax(dim=1) == labels).float().mean():.2%}")

    evaluation = ImageMetrics(
        classifier.classes, classifier, Judge(as_compared_model(judge), classifier.classes), training
    )
    explainers = methods(mnist, ImageNeighbours(classifier, training.pixels))
    listed = [int(line) for line in flags.indices.read_text().split()]
    for title, targets in query_sets(classifier.probabilities(images), labels, listed).items():
        print(f"\n{title}: {len(targets)} images")
        print_header(["Method", *(name for name, _ in COLUMNS.values())])
        for number, (name, explainer) in enumerate(explainers.items()):
            explanations, timing = one_at_a_time(explainer, images, targets)
            print_row([name, *cells(evaluation.of(explanations, timing))])
            contact_sheet(explanations[:MOST_ROWS]).save(flags.runs / f"{title}_{number}.png")
    print(f"\nEach row's contact sheet is in {flags.runs}.")


if __name__ == "__main__":
    main()
