from types import SimpleNamespace

import torch

from benchmarks.text_profile import Meter


def test_a_step_is_credited_with_its_own_operations_only():
    layer, meter = torch.nn.Linear(3, 5), Meter()
    part = SimpleNamespace(run=layer)
    meter.watch("watched", part, "run")
    with layer.register_forward_hook(meter.count):
        part.run(torch.ones(2, 3))
        layer(torch.ones(7, 3))
    assert meter.operations["watched"] == 2 * (2 * 3 * 5)
