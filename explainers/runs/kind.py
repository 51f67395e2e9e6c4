"""A kind of input: all that runs, reports and evaluation need to know of it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from datamodules.files.folders import existing_path
from datamodules.messages import log
from explainers.audit.records import Audited
from explainers.core.classes import ClassOptions
from explainers.core.records import Explanation, Record
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import setting
from explainers.reports.findings import Run
from explainers.reports.view import View
from explainers.runs.folder import ResultsFolder
from explainers.runs.processes import ProcessGroup

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule

Explained = TypeVar("Explained", bound=Explanation)


@dataclass(frozen=True)
class Measured:
    metrics: dict[str, Any]
    reasons: Mapping[str, str]
    """Why a metric is null, if it is."""


@dataclass(frozen=True)
class Evaluation:
    """Models and data.

    Args:
        judge: A second classifier, of any kind that --classifier takes. It adds transfer.
        classifier: The one explained: for another tool's table, or if a run's has moved.
        train_data: The training set, for the metrics that compare with it. Default: the run's.
    """

    judge: str | None = setting(None, path=True)
    classifier: str | None = setting(None, path=True)
    train_data: str | None = setting(None, path=True)

    def of(self, results: "Results[Any]", team: ProcessGroup) -> Measured | None:
        """Only the first process gets the metrics."""
        raise NotImplementedError


def warn_of_changed_training_data(source: str) -> None:
    log.warning(
        "%s has changed since the run, or is not the training data that the run read. Whatever is measured against it "
        "may differ. Name the original with --train_data.",
        source,
    )


@dataclass(frozen=True)
class ComparedModel:
    """Another model, as `compare` asks it."""

    classifier: Any
    """It has `classes` and a `decision`."""
    probabilities: Callable[[list[Any]], Iterable[Sequence[float]]]
    """For restored explanations, in one sequence: each one's original, and then its counterfactuals."""


class EpochOptions(Protocol):
    """The training callback's arguments."""

    mask_model: str
    embedder: str
    early_stop: int
    c2c_vae: str | None


class Kind(Generic[Explained]):
    """Each kind's folder has a subclass, and `explainers.kinds` lists them. Importing one loads no model library."""

    name: str
    """Its subcommand."""
    record: type[Explained]
    view: View[Explained]
    evaluation: type[Evaluation]
    """Its fields are flags of `evaluate`."""
    classifier_options: type[ClassOptions] = ClassOptions
    """Its fields are flags of `compare`."""
    audit_record: type[Audited] | None = None
    """If it can be audited, a subclass of `record` too."""

    def key(self, one: Any) -> str:
        """What tells an explanation's input from others. An image's id is its file, which the run's digest covers."""
        return str(one.id)

    def files_of(self, source: str) -> Iterable[Path]:
        """Those that a source's reader reads."""
        raise NotImplementedError

    def stored(self, folder: Path, explanation: Explained, number: int) -> Explained:
        """Saves what the record refers to, and returns the explanation as it is recorded."""
        return explanation

    def restored(self, folder: Path, explanation: Explained) -> Explained:
        """With all that `stored` saved in memory again."""
        return explanation

    def rival(self, source: str, options: Any, results: "Results[Explained]", hardware: Hardware) -> ComparedModel:
        """Loads a classifier for the inputs of these results."""
        raise NotImplementedError

    def each_epoch(
        self, module: "LightningModule", options: EpochOptions
    ) -> Callable[[list[Any]], Iterable[Explained]] | None:
        """What explains validation examples with a module in training, if that is a classifier of this kind."""
        return None


@dataclass(frozen=True)
class Results(Generic[Explained]):
    """A results folder, read as its kind."""

    folder: ResultsFolder
    kind: Kind[Explained]

    def explanations(self) -> Iterator[Explained]:
        """Those that are finished, in input order and as they are recorded."""
        return self.folder.journal.records(self.parse)

    def parse(self, record: Record) -> Explained:
        self.folder.require_known_format(record["format"])
        audited: Any = self.kind.audit_record if "checks" in record else None
        return (audited or self.kind.record).from_record(record)

    def restored(self, explanation: Explained) -> Explained:
        return self.kind.restored(self.folder.path, explanation)

    def files_read(self) -> Iterator[Path]:
        """The files that the run read, as far as they are still there."""
        for name, value in self.folder.read_config().items():
            if isinstance(value, str) and (path := existing_path(value) or self._moved(Path(value))):
                yield from self.kind.files_of(str(path)) if name in ("input", "train_data") else [path]

    def _moved(self, path: Path) -> Path | None:
        """Where a file is now, if it has moved along with this folder."""
        places = (
            Path(parent, *path.parts[start:])
            for start in range(1, len(path.parts) * path.is_absolute())
            for parent in self.folder.path.absolute().parents
        )
        return next(filter(os.path.isfile, places), None)

    def as_run(self) -> Run[Explained]:
        config = self.folder.read_config()
        settings = {name: value for name, value in config.items() if value not in (None, []) and name != "text"}
        finished = not self.folder.unfinished.exists()
        return Run(self.kind.view, self.explanations, self.restored, settings, self.folder.read_metrics(), finished)
