"""The frozen layers of `core/runtime/inference.py` beside other runtimes, on one thread. It needs torchao."""

import argparse
import copy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.measuring import print_header, print_row
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import for_inference
from explainers.text.settings import DEFAULT_CLASSIFIER
from lightning_modules.pretrained import quiet_transformers

SHAPES = [(2, 80), (100, 3)]
"""Texts and tokens: two reviews to verify, and words for their word scores."""
PROSE = "The plot drags and the jokes fall flat, yet the cast is charming and I left with a smile. " * 20

Runtime = Callable[[torch.Tensor], torch.Tensor]


def in_torch(model: torch.nn.Module, hardware: Hardware) -> Runtime:
    def run(ids: torch.Tensor) -> torch.Tensor:
        with torch.inference_mode(), hardware.reduced_precision():
            return model(ids).logits

    return run


def in_onnx(path: Path) -> Runtime:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda ids: torch.from_numpy(session.run(None, {"ids": ids.numpy()})[0])


def cpu_seconds(runtime: Runtime, ids: torch.Tensor) -> float:
    started = time.process_time()
    runtime(ids)
    return time.process_time() - started


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    quiet_transformers()
    torch.set_num_threads(1)
    model, exact = AutoModelForSequenceClassification.from_pretrained(DEFAULT_CLASSIFIER), Hardware("cpu", 32)
    prose = AutoTokenizer.from_pretrained(DEFAULT_CLASSIFIER)(PROSE, return_tensors="pt")["input_ids"][0]
    batches = [prose[: texts * tokens].view(texts, tokens).clone() for texts, tokens in SHAPES]
    for ids in batches:
        ids[:, 0], ids[:, -1] = prose[0], prose[-1]
    frozen = for_inference(copy.deepcopy(model), exact)
    with tempfile.TemporaryDirectory() as folder:
        floats, integers, started = Path(folder, "32.onnx"), Path(folder, "8.onnx"), time.process_time()
        axes = {"ids": {0: "texts", 1: "tokens"}}
        torch.onnx.export(model, (batches[0],), floats, input_names=["ids"], dynamic_axes=axes, dynamo=False)
        quantize_dynamic(floats, integers, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        runtimes = {"ONNX Runtime, float32": in_onnx(floats), "ONNX Runtime, int8": in_onnx(integers)}
        print(f"Exporting, quantizing and loading took {time.process_time() - started:.0f} CPU seconds.")
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

    quantize_(rounded := copy.deepcopy(model), Int8DynamicActivationInt8WeightConfig())
    runtimes["torchao, int8"] = in_torch(rounded, exact)
    runtimes["Ours, float32"] = in_torch(frozen, exact)
    runtimes["Ours, int8"] = in_torch(frozen, Hardware("cpu", "int8"))
    runtimes["Plain torch"] = plain = in_torch(model, exact)
    truth = [plain(ids) for ids in batches]
    rounds = [{name: [cpu_seconds(run, ids) for ids in batches] for name, run in runtimes.items()} for _ in range(5)]
    print_header(["Runtime", *(f"Milliseconds, {texts} by {tokens}" for texts, tokens in SHAPES), "Logits' mean error"])
    for name, run in runtimes.items():
        times = (median(one[name][place] for one in rounds) for place in range(len(SHAPES)))
        error = torch.cat([run(ids) - right for ids, right in zip(batches, truth, strict=True)]).abs().mean()
        print_row([name, *(f"{1000 * seconds:.0f}" for seconds in times), f"{error:.2f}"])


if __name__ == "__main__":
    main()
