"""The simulated GPU refuses what CUDA refuses, and each path keeps within its budget of waits and uploads."""

from functools import partial

import pytest
import torch

from explainers import CVC
from explainers.core.runtime.hardware import Hardware
from explainers.text.chat.local import LocalChat
from explainers.text.chat.messages import ChatRequest
from explainers.text.editor import LogitBias
from tests import tiny
from tests.cluster.test_gpu import Redness
from tests.image.conftest import feature_model as feature_model
from tests.image.conftest import load_regions as load_regions
from tests.image.conftest import scenes as scenes
from tests.image.scenes import scene
from tests.simulated_gpu import simulated_gpu
from tests.table import conftest as tables
from tests.table.conftest import loans_csv as loans_csv
from tests.table.conftest import table_models as table_models
from tests.text.counting import Counting
from tests.text.test_editor import chat_model as chat_model


@pytest.fixture
def gpu():
    with simulated_gpu() as device:
        yield device


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there, here: there + here,
        lambda there, here: (2 * there).numpy(),
        lambda there, here: torch.stack([there.sum(), here.sum()]),
        lambda there, here: here[there.long()],
        lambda there, here: here.sum().add_(there.sum()),
        lambda there, here: there.__setitem__([0, 1], here),
        lambda there, here: torch.nn.Linear(2, 2)(there),
        lambda there, here: torch.rand(2, device=there.device, generator=torch.Generator()),
    ],
)
def test_mixing_the_devices_raises_and_the_cpu_alone_does_not(gpu, mistake):
    mistake(torch.ones(2), torch.ones(2))
    with pytest.raises((RuntimeError, TypeError), match=r"cuda|same device"):
        mistake(torch.ones(2, device="cuda"), torch.ones(2))


@pytest.mark.parametrize(
    ("work", "waits", "uploads"),
    [
        (lambda there: (there * torch.tensor(2) + 1).softmax(dim=0)[1:], 0, 0),
        (lambda there: [value.item() for value in there], 3, 0),
        (lambda there: there[there > 0].cpu(), 2, 0),
        (lambda there: there.nonzero() if there.any() else None, 2, 0),
        (lambda there: there[[0, 2]] + there.new_tensor([1, 2]) + torch.ones(2).to(there), 0, 3),
    ],
)
def test_waits_and_uploads_are_counted(gpu, work, waits, uploads):
    work(torch.ones(3, device="cuda"))
    assert (gpu.usage.waits.total(), gpu.usage.uploads.total()) == (waits, uploads)


def test_the_simulation_ends_with_its_context():
    before = torch.cuda.is_available, torch.autocast.__init__
    with simulated_gpu():
        assert Hardware().device.type == "cuda"
    assert (torch.cuda.is_available, torch.autocast.__init__) == before


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "32"), ((8, 0), "bf16-mixed")])
def test_emulated_bfloat16_is_not_chosen(chat_model, capability, precision):
    with simulated_gpu(capability):
        hardware = Hardware()
        assert (hardware.network_precision, hardware.transformer_precision) == (precision, precision)
        assert (LocalChat(chat_model, "--editor", hardware).model.dtype == torch.float32) == (precision == "32")


def assert_within(usage, count, waits, uploads):
    assert 0 < usage.waits.total() <= count * waits, usage.waits
    assert 0 < usage.uploads.total() <= count * uploads, usage.uploads


def assert_explains_within(gpu, explainer, inputs, **budget):
    usage = gpu.measure()
    assert {explanation.status for explanation in explainer.explain_many(inputs)} == {"found"}
    assert_within(usage, len(inputs), **budget)


def test_the_budget_of_a_text(gpu, load):
    texts = [text for text, _ in tiny.reviews(16, seed=5)]
    assert_explains_within(gpu, load(precision="bf16-mixed"), texts, waits=6, uploads=12)


@pytest.mark.parametrize(("count", "waits"), [(1, 22), (4, 16)])
def test_the_budget_of_a_photograph(gpu, load_regions, count, waits):
    regions = load_regions(Redness(), accelerator="cuda", precision="bf16-mixed")
    assert_explains_within(gpu, regions, [scene(number, False) for number in range(count)], waits=waits, uploads=30)


def test_the_budget_of_a_digit(gpu, digit_models):
    cvc = CVC.load(digit_models["cnn"], digit_models["c2c_vae"], precision="bf16-mixed")
    images = torch.rand(8, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    assert_explains_within(gpu, cvc, images, waits=2, uploads=5)


def test_the_budget_of_a_row(gpu, table_models):
    rows = tables.loans(16, seed=1).drop(columns="outcome")
    assert_explains_within(gpu, tables.load(**table_models, accelerator="cuda"), rows, waits=3, uploads=5)


def test_the_budget_of_an_editors_token_does_not_grow_with_the_rows(gpu, chat_model):
    chat, tokens = LocalChat(chat_model, "--editor", Hardware()), []
    chat.model.register_forward_hook(lambda *_: tokens.append(None))
    requests = [
        ChatRequest((text,), 20, seed=number, followed=text, avoided=("good",))
        for number, (text, _) in enumerate(tiny.reviews(48))
    ]
    bias = partial(LogitBias(Counting()).of, dict.fromkeys(requests, (1, 0)))
    usage = gpu.measure()
    answers = chat.answer(requests, bias)
    assert_within(usage, len(tokens), waits=3, uploads=5)
    assert answers == LocalChat(chat_model, "--editor", Hardware("cpu", 32)).answer(requests, bias)
