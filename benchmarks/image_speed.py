"""CVC's speed beside PIECE's, its batched throughput, and its peak memory, on MNIST test digits."""

import torch

from benchmarks.measuring import Measured, measured, print_header, print_row
from benchmarks.mnist import Mnist, mnist_parser
from explainers import CVC

SINGLES = 20


def run(explainer: CVC, images: torch.Tensor) -> Measured[int]:
    """Counts the images explained, each toward its runner-up."""
    explainer.explain(images[-1])  # The first call sets up torch's kernels.
    return measured(lambda: sum(one.status == "found" for one in explainer.explain_many(images)))


def main() -> None:
    flags = mnist_parser(__doc__).parse_args()
    mnist = Mnist(flags.root, flags.runs)
    images, _ = mnist.split(train=False)
    cases: list[tuple[str, int, dict[str, int | str]]] = [
        ("`default`, batched", 1_000, {}),
        ("`default`, batched", 10_000, {}),
        ("`default`, batched, K = 1,000", 200, {"samples": 1000}),
        ("`default`, one at a time", SINGLES, {"batch_size": 1}),
        ("PIECE, one at a time", SINGLES, {"batch_size": 1, "method": "piece"}),
    ]
    print_header(["Work", "Images", "Found", "Milliseconds an image", "Images a second", "Peak memory"])
    seconds = []
    for name, count, settings in cases:
        done = run(mnist.explainer(**settings), images[:count])  # type: ignore[arg-type]
        seconds.append(done.seconds / count)
        rates = f"{1000 * seconds[-1]:.1f}", f"{1 / seconds[-1]:.1f}"
        print_row([name, f"{count:,}", f"{done.result:,}", *rates, f"{done.gigabytes:.2f} GB"])
    print(f"\nOne at a time, default is {seconds[-1] / seconds[-2]:.0f} times as fast as PIECE with its inversion.")


if __name__ == "__main__":
    main()
