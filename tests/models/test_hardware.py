"""How users' models meet the device: its memory, its batches and ONNX Runtime's providers."""

from types import SimpleNamespace
from unittest import mock

import onnxruntime
import pytest
import torch

from explainers import UserError
from explainers.core.onnx_model import OnnxModel
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.classifiers.transformer import TransformerClassifier
from tests import tiny
from tests.models.image_kinds import onnx
from tests.simulated_gpu import simulated_gpu

TOO_LARGE = r"needs \d+\.\d GB in float32.*a function or a server"


def test_a_classifier_too_large_for_the_memory_is_refused_with_the_ways_out(load, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1000))
    with pytest.raises(UserError, match=TOO_LARGE):
        load(accelerator="cpu")


def test_a_classifier_too_large_for_the_gpu_is_refused_with_the_ways_out(load, monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "to", mock.Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory.")))
    with simulated_gpu(), pytest.raises(UserError, match=TOO_LARGE):
        load(accelerator="cuda")


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_decoder_without_a_pad_token_answers_a_batch_in_one_pass(tmp_path, kind):
    tokenizer = tiny.byte_level_tokenizer(tmp_path)
    model, texts = tiny.random_classifier(kind, tokenizer, pad_token_id=None), ["good", "a bad film", "<s> it <pad> is"]
    with torch.no_grad():
        alone = torch.cat([model(**tokenizer(text, return_tensors="pt")).logits.softmax(dim=1) for text in texts])
    classifier, passes = TransformerClassifier(model, tokenizer, Hardware("cpu"), TextClassifierOptions()), []
    model.register_forward_hook(lambda *_: passes.append(None))
    torch.testing.assert_close(torch.tensor(classifier.probabilities(texts)), alone)
    assert len(passes) == 1


@pytest.mark.parametrize(
    ("accelerator", "installed", "used"), [("cuda", True, "CUDA"), ("cuda", False, "CPU"), ("cpu", True, "CPU")]
)
def test_onnx_uses_the_devices_provider_if_it_is_installed(tmp_path, monkeypatch, accelerator, installed, used):
    onnx(tmp_path)
    start = mock.Mock(return_value=onnxruntime.InferenceSession(tmp_path / "model.onnx"))
    providers = ["CUDAExecutionProvider"] * installed + ["CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    monkeypatch.setattr(onnxruntime, "InferenceSession", start)
    with simulated_gpu():
        OnnxModel(tmp_path / "model.onnx", "--classifier", Hardware(accelerator))
    assert f"{used}ExecutionProvider" in str(start.call_args.kwargs["providers"][0])
