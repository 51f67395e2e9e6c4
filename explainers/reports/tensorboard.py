"""Explanations in TensorBoard."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from datamodules.messages import printable
from explainers.core.records import Explained
from explainers.reports.findings import Findings, Run
from explainers.reports.terminal import flat_metrics

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

MOST_EXAMPLES = 20


def add_run(writer: "SummaryWriter", run: Run[Explained], findings: Findings[Explained], step: int) -> dict[str, float]:
    """Add the examples and the figures, and return the scalars by their tags."""
    view = run.view
    shown = (record for record in run.explanations() if record.counterfactuals or not view.flips_first)
    view.add_examples(writer, list(map(run.load_files, islice(shown, MOST_EXAMPLES))), step)
    return view.add_figures(writer, findings, step)


def write_events(folder: Path, run: Run[Explained], findings: Findings[Explained]) -> None:
    """Write a run's TensorBoard events, in place of any earlier ones, which showed fewer records."""
    from torch.utils.tensorboard import SummaryWriter

    for earlier in folder.glob("events.out.tfevents.*"):
        earlier.unlink()
    with SummaryWriter(str(folder)) as writer:
        scalars = add_run(writer, run, findings, 0)
        scalars |= {f"metrics/{name}": value for name, value in flat_metrics(run.metrics).items()}
        settings = {
            name: value if isinstance(value, int | float) else printable(str(value))
            for name, value in run.settings.items()
        }
        writer.add_hparams(settings, scalars, run_name=".", global_step=0)
