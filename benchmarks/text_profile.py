"""Where the text default's time goes, and how near each step comes to the rate of bare matrix products."""

import time
from collections import Counter
from typing import Any

import torch

from benchmarks.measuring import measured, print_header, print_row
from benchmarks.reviews import read_texts, review_parser
from explainers import TIGTEC
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import for_inference
from lightning_modules.pretrained import quiet_transformers


class Meter:
    def __init__(self) -> None:
        self.step = ""
        self.seconds: dict[str, float] = {}
        self.operations: Counter[str] = Counter()

    def watch(self, step: str, part: Any, method: str) -> None:
        work, self.seconds[step] = getattr(part, method), 0.0

        def timed(items: Any) -> Any:
            self.step, started = step, time.perf_counter()
            answers = work(items)
            self.seconds[step] += time.perf_counter() - started
            self.step = ""
            return answers

        setattr(part, method, timed)

    def count(self, layer: torch.nn.Module, _inputs: Any, output: torch.Tensor) -> None:
        if isinstance(layer, torch.nn.Linear):
            self.operations[self.step] += 2 * layer.in_features * output.numel()


def bare_rate(hardware: Hardware) -> float:
    """Operations a second of one large linear layer."""
    layer, rows = for_inference(torch.nn.Linear(768, 3072), hardware), torch.randn(2048, 768)
    with hardware.reduced_precision():
        return 2 * rows.numel() * 3072 / min(measured(lambda: layer(rows)).seconds for _ in range(10))


def main() -> None:
    flags = review_parser(__doc__, limit=20).parse_args()
    quiet_transformers()
    tigtec, meter = TIGTEC.load(flags.classifier, accelerator="cpu"), Meter()
    texts = read_texts(flags.input)[: flags.limit]
    parts: Any = tigtec._engine.parts
    meter.watch("Mask LM: fillers and neighbours", parts.context_penalty.mask_model, "fill")
    meter.watch("Classifying fillers alone, for `shortlist`", parts.classifier, "rough_probabilities")
    meter.watch("Screening", tigtec._engine.models._screen, "estimate")
    meter.watch("Verifying, in float32", parts.classifier, "probabilities")
    meter.watch("Embedding", parts.embedder, "embed")
    meter.watch("Importance", parts.importance, "weigh")
    with torch.nn.modules.module.register_module_forward_hook(meter.count):
        total = measured(lambda: list(tigtec.explain_many(texts))).seconds
    rough, exact = bare_rate(tigtec._engine.hardware), bare_rate(Hardware("cpu", 32))
    print_header(["Step", "Share of the time", "Billion operations a text", "Share of the bare rate"])
    for step, seconds in meter.seconds.items():
        operations, rate = meter.operations[step], exact if "float32" in step else rough
        print_row(
            [
                step,
                f"{seconds / total:.0%}",
                f"{operations / len(texts) / 1e9:.0f}",
                f"{operations / seconds / rate:.0%}",
            ]
        )
    print_row(["The search's own code", f"{1 - sum(meter.seconds.values()) / total:.0%}", "", ""])
    precision = tigtec._engine.hardware.transformer_precision
    print(f"\nBare rates, in billions a second: {rough / 1e9:.0f} at {precision}, and {exact / 1e9:.0f} at 32.")


if __name__ == "__main__":
    main()
