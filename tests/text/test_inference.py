import copy
from functools import cache

import pytest
import torch
from torch.overrides import TorchFunctionMode
from transformers.activations import GELUActivation
from transformers.pytorch_utils import Conv1D

from explainers.core.runtime import inference
from explainers.core.runtime.hardware import Hardware, has_onednn
from explainers.core.runtime.inference import for_inference


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("precision", [32, "bf16-mixed"])
def test_a_frozen_layer_answers_as_the_plain_one_does(bias, precision):
    torch.manual_seed(0)
    plain, hardware = torch.nn.Sequential(torch.nn.Linear(128, 5, bias=bias)), Hardware("cpu", precision)
    frozen, states = for_inference(copy.deepcopy(plain), hardware), torch.randn(3, 4, 128)
    for some in (states, states[:, 0], states[:, ::2], states[:0]):
        with hardware.reduced_precision():
            torch.testing.assert_close(frozen(some), plain(some))
        torch.testing.assert_close(frozen(some), plain(some))


@pytest.mark.skipif(not has_onednn(), reason="The CPU has no AVX2.")
@pytest.mark.parametrize("bias", [True, False])
def test_eight_bits_come_close_whatever_the_batch_and_never_reach_an_exact_pass(bias):
    torch.manual_seed(0)
    plain, hardware = torch.nn.Linear(256, 64, bias=bias).requires_grad_(False), Hardware("cpu", "int8")
    frozen, states = for_inference(copy.deepcopy(plain), hardware), torch.randn(3, 4, 256)
    states[1] *= 1000
    with hardware.reduced_precision():
        rough = frozen(states)
        torch.testing.assert_close(frozen(states[0]), rough[0])
        with hardware.full_precision():
            torch.testing.assert_close(frozen(states[0]), plain(states[0]))
    errors = (rough - plain(states)).norm(dim=-1) / plain(states).norm(dim=-1)
    assert 1e-4 < errors.min() <= errors.max() < 0.02


@pytest.mark.skipif(not has_onednn(), reason="The CPU has no AVX2.")
def test_a_torch_without_the_private_operators_computes_in_float32(monkeypatch, caplog):
    monkeypatch.setattr(torch.ops, "onednn", None)
    monkeypatch.setattr(inference, "int8_works", cache(inference.int8_works.__wrapped__))
    plain, hardware = torch.nn.Linear(128, 8).requires_grad_(False), Hardware("cpu", "int8")
    frozen, states = for_inference(copy.deepcopy(plain), hardware), torch.randn(3, 128)
    with hardware.reduced_precision():
        for _ in range(2):
            torch.testing.assert_close(frozen(states), plain(states))
    assert caplog.text.count("cannot multiply in 8 bits") == 1


def test_gradients_still_reach_the_input():
    frozen, states = for_inference(torch.nn.Linear(128, 1), Hardware("cpu")), torch.ones(128, requires_grad=True)
    frozen(states).backward()
    assert torch.equal(states.grad, frozen.weight[0])


def test_a_transposed_layer_of_gpt2_answers_as_before():
    torch.manual_seed(0)
    plain, states = torch.nn.Sequential(Conv1D(5, 128)), torch.randn(3, 4, 128)
    torch.nn.init.normal_(plain[0].bias)
    frozen = for_inference(copy.deepcopy(plain), Hardware("cpu"))
    assert isinstance(frozen[0], torch.nn.Linear)
    torch.testing.assert_close(frozen(states), plain(states))


@pytest.mark.parametrize("precision", [32, "bf16-mixed", "auto"])
def test_the_kernels_meet_few_shapes_since_onednn_remembers_each(precision):
    class Shapes(TorchFunctionMode):
        seen = frozenset()

        def __torch_function__(self, function, _types, arguments=(), options=None):
            if "linear" in str(function).replace("qlinear_prepack", "") or "gelu" in str(function):
                self.seen |= {arguments[0].shape}
            return function(*arguments, **options or {})

    hardware = Hardware("cpu", precision)
    frozen = for_inference(torch.nn.Sequential(torch.nn.Linear(128, 8), GELUActivation()), hardware)
    inference.int8_works()
    with hardware.reduced_precision(), Shapes() as shapes:
        for length in range(1, 100):
            assert frozen(torch.ones(3, length, 128)).shape == (3, length, 8)
    assert len(shapes.seen) == 2 * 17
