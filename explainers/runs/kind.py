"""The interface of a kind of input: all that runs, reports and evaluation need to know about it."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, cast

from datamodules.files.folders import existing_path
from datamodules.files.formats import FileFormat
from datamodules.messages import log
from explainers.audit.engine import AuditEngine
from explainers.core.classes import ClassOptions
from explainers.core.engine import Engine
from explainers.core.interface import Interface
from explainers.core.judges import ComparedModel, Judge, Options
from explainers.core.metrics import Metrics
from explainers.core.precedents import TrainingSet
from explainers.core.records import AnyRow, Explained, Record
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import setting
from explainers.reports.findings import Run
from explainers.reports.view import View
from explainers.runs.folder import ResultsFolder

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule

AnyEngine = Engine[AnyRow, Any, Any, Any]
"""An engine for one type of row, whatever its inputs, settings and records are."""
AnyAuditEngine = AuditEngine[AnyRow, Any, Any, Any]


@dataclass(frozen=True)
class Evaluation(Interface, abstract=True):
    """Models and data.

    Args:
        judge: A second classifier, of any kind that --classifier takes. It adds the transfer metric.
        classifier: The explained classifier, for another tool's table or for a run whose classifier has moved.
        train_data: The training set, for the metrics that compare with it. Default: the run's.
    """

    judge: str | None = setting(None, path=True)
    classifier: str | None = setting(None, path=True)
    train_data: str | None = setting(None, path=True)

    @abstractmethod
    def metrics(self, results: "Results[Any]", hardware: Hardware) -> Metrics[Any]:
        """Load the judge and whatever else measures these results."""

    def load_judge(
        self, load: Callable[[Options], ComparedModel[Explained]], options: Options, results: "Results[Explained]"
    ) -> Judge[Explained] | None:
        """Load the --judge, or return None if there is none.

        `load` is called with the `options`, and with the run's --focus if it had one.
        """
        if self.judge is None:
            return None
        run, labels = results.folder.read_run(), results.folder.read_config().get("labels")
        flipped = (
            results.load_files(explanation) for explanation in results.explanations() if explanation.counterfactuals
        )
        return Judge.load(load, options, self.judge, run["labels"], flipped, run.get("focus"), labels)

    @property
    def judge_name(self) -> str:
        """What the stored answers and the report call the judge."""
        return str(self.judge)


@dataclass(frozen=True)
class TrainingSource(Interface, abstract=True):
    """The training data. Flags that you leave out are as in the run.

    Args:
        train_data: What the classifier was trained on, with its labels.
    """

    train_data: str | None = setting(None, path=True)
    layout: ClassVar[type[FileFormat]]
    """The dataclass whose fields say how the training data is read."""

    @abstractmethod
    def read(self, results: "Results[Any]", layout: Any, hardware: Hardware) -> TrainingSet[Any]:
        """Read and embed the training data, for comparing it with the inputs of these results."""


def warn_of_changed_training_data(source: str) -> None:
    log.warning(
        "%s has changed since the run, or is not the training data that the run read. Whatever is measured against it "
        "may differ. Name the original with --train_data.",
        source,
    )


class EpochOptions(Protocol):
    """The arguments of the callback that explains examples during training."""

    mask_model: str
    embedder: str
    early_stop: int
    c2c_vae: str | None


class Kind(Interface, Generic[Explained], abstract=True):
    """A kind of input, or the audit of one. `explainers.kinds` lists them. Importing one loads no model library."""

    name: str
    """The name of its subcommand."""
    record: type[Explained]
    view: View[Explained]
    evaluation: type[Evaluation]
    """The dataclass whose fields are this kind's flags of `evaluate`."""
    training_source: type[TrainingSource]
    """The dataclass whose fields are this kind's flags of `precedents`."""
    classifier_options: type[ClassOptions] = ClassOptions
    """The dataclass whose fields are this kind's flags of `compare`."""
    audit: "Kind[Any] | None" = None
    """The kind of its audits, if it can be audited."""
    keeps_unanswered = False
    """Whether --only keeps a row that cannot be classified. An audit does, so that the row counts as an error."""

    def parse(self, record: Record) -> Explained:
        """The explanation or audit in a stored record.

        A program may have saved audits among explanations, so the record's own fields decide which it is.
        """
        return cast(
            Explained, (self.audit.record if self.audit and "checks" in record else self.record).from_record(record)
        )

    def key(self, explanation: Explained) -> str:
        """A string that tells an explanation's input from others.

        The default is the id, which suits images: it names a file, and a run refuses to resume if that file changed.
        Texts and table rows add their content.
        """
        return explanation.id

    @abstractmethod
    def files_of(self, source: str) -> Iterable[Path]:
        """The files that are read for this --input or --train_data."""

    def save_files(self, folder: Path, explanation: Explained, number: int) -> Explained:
        """Save the files that an explanation refers to, and return the explanation as it is recorded."""
        return explanation

    def load_files(self, folder: Path, explanation: Explained) -> Explained:
        """A recorded explanation, with the files that `save_files` saved loaded into memory again."""
        return explanation

    @abstractmethod
    def compared_model(
        self, source: str, options: Any, results: "Results[Explained]", hardware: Hardware
    ) -> ComparedModel[Explained]:
        """Load the --classifier of `compare`, for the inputs of these results."""

    @abstractmethod
    def epoch_explainer(
        self, module: "LightningModule", options: EpochOptions
    ) -> Callable[[list[Any]], Iterable[Explained]] | None:
        """A function that explains validation examples with a module in training.

        It is None if the module is not a classifier of this kind.
        """


@dataclass(frozen=True)
class Results(Generic[Explained]):
    """A results folder, together with the kind of input that can read its records."""

    folder: ResultsFolder
    kind: Kind[Explained]

    def explanations(self) -> Iterator[Explained]:
        """The finished explanations in input order, without loading the files that they refer to."""
        return self.folder.journal.records(self._read)

    def _read(self, record: Record) -> Explained:
        self.folder.require_known_format(record["format"])
        return self.kind.parse(record)

    def load_files(self, explanation: Explained) -> Explained:
        """One of the folder's explanations, with the files that it refers to loaded into memory."""
        return self.kind.load_files(self.folder.path, explanation)

    def files_read(self) -> Iterator[Path]:
        """The files that the run read and that still exist."""
        for name, value in self.folder.read_config().items():
            if isinstance(value, str) and (path := existing_path(value) or self._moved_to(Path(value))):
                yield from self.kind.files_of(str(path)) if name in ("input", "train_data") else [path]

    def _moved_to(self, path: Path) -> Path | None:
        """The new path of a file that was moved together with this folder, or None if it is not found."""
        candidates = (
            Path(parent, *path.parts[start:])
            for start in range(1, len(path.parts) * path.is_absolute())
            for parent in self.folder.path.absolute().parents
        )
        return next(filter(os.path.isfile, candidates), None)

    def as_run(self) -> Run[Explained]:
        """The folder's records, settings and metrics as the reports read them."""
        config = self.folder.read_config()
        settings = {name: value for name, value in config.items() if value not in (None, []) and name != "text"}
        finished = not self.folder.unfinished.exists()
        run = Run(self.kind.view, self.explanations, self.load_files, settings, self.folder.read_metrics(), finished)
        baseline = Results(ResultsFolder(self.folder.baseline), self.kind)
        return replace(run, baseline=baseline.explanations) if baseline.folder.journal.path.exists() else run
