"""What a kind of input supplies to the terminal, the report, TensorBoard and exports."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol

import numpy as np

from datamodules.messages import UserError, printable
from explainers.core.cards import markdown
from explainers.core.interface import Interface
from explainers.core.judges import JudgeAnswers
from explainers.core.records import Explained

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


Group = tuple[Hashable, ...]
"""The key of a set of examples, such as ("status", "found"). A template's `link` takes the same parts."""


@dataclass(frozen=True)
class Note:
    """The groups and the remark that the report attaches to an original or to one counterfactual.

    When the reader selects a counterfactual's group, that counterfactual is shown without the others.
    """

    groups: Iterable[Group] = ()
    remark: str | None = None
    warns: bool = False
    fields: Mapping[str, object] = field(default_factory=dict)
    """Further data for the script that draws the card."""


Annotator = Callable[[int, Explained], Sequence[Note]]
"""A function from a stored record and its number to notes: the original's, and then any counterfactuals'."""


def quoted(name: object) -> str:
    """Put users' text in quotation marks, isolated so that right-to-left text cannot reorder our sentence."""
    return f"“\u2068{printable(str(name))}\u2069”"


Direction = tuple[str, str]
"""The predicted class and the target."""


class Records(Protocol[Explained]):
    """A run's records, as a view's findings read them."""

    @property
    def explanations(self) -> Callable[[], Iterable[Explained]]: ...

    @property
    def load_files(self) -> Callable[[Explained], Explained]: ...

    @property
    def baseline(self) -> Callable[[], Iterable[Explained]] | None: ...


class View(Interface, Generic[Explained], abstract=True):
    """How the explanations of one kind of input are shown. `AuditView` changes what differs for an audit."""

    noun: str
    package: str
    """The package whose page/ folder has the kind's part of the report: findings.html, examples.js and examples.css."""
    most_examples = 10_000
    size_name: str
    """What `size` is called in TensorBoard."""
    template = "findings.html"
    outcomes = ("found", "not found")
    """What the terminal calls inputs with and without a counterfactual."""
    flips_first = False
    """Whether a full report keeps the inputs that flip, because they are few, and TensorBoard shows only those."""
    counts_first_only = True
    """Whether the findings count each input by its first counterfactual alone."""
    suggests = False
    """Whether counterfactuals are suggestions that a person might act on, which a new model should still accept."""
    keeps_meaning = False
    """Whether counterfactuals keep their original's meaning, so that every flip is a fault."""
    audit_control = ""
    """A sentence on what the control is, if one of the kind's checks has one."""
    audit_sampling = ""
    """A sentence for an audit's footer, if its checks try only some of the possible variants."""

    @abstractmethod
    def columns(self, first: Explained) -> dict[str, type]:
        """The columns that an export has beyond the shared ones. The type `object` means that the cells decide."""

    @abstractmethod
    def cells(self, explanation: Explained, found: Any) -> dict[str, object]:
        """The values of `columns` in one row. `found` is one of the counterfactuals, or None if there are none."""

    @abstractmethod
    def example(self, explanation: Explained) -> dict[str, object]:
        """The data that examples.js needs to draw a restored explanation, with the counterfactuals in `results`."""

    def annotators(self, findings: Any) -> list[Annotator[Explained]]:
        """The functions that add the view's own notes to the report's examples, given its own findings."""
        return []

    def leading_words(self, findings: Any) -> list[str]:
        """The words that a run's `Findings` say the model relies on."""
        return []

    def held(self, explanation: Explained) -> list[Note]:
        """A note on each change that was tried and did not flip the prediction."""
        return []

    def is_printed(self, explanation: Explained) -> bool:
        """Whether the terminal shows this explanation during a run."""
        return True

    def training_labels(self, explanation: Explained, answers: JudgeAnswers | None) -> Sequence[str | None]:
        """The label of each counterfactual in `export --for_training`, given the judge's `answers`."""
        if answers is None:
            raise UserError(
                f"A counterfactual may or may not keep its original's label, and no judge has seen those of input "
                f"{explanation.id[:60]}. Run explain.py evaluate with --judge on the folder first."
            )
        return answers.counterfactuals

    def groups(self, explanation: Explained) -> Iterable[Group]:
        """The kind's own groups that a stored record belongs to. The counts in findings.html `link` to them."""
        return ()

    def training_row(self, explanation: Explained, found: Any, label: str) -> dict[str, Any]:
        """A counterfactual as `export --for_training` writes it."""
        raise UserError(f"--for_training takes {self.noun}s only from an audit. Leave it out for a plain table.")

    def export_for_training(self, run: Records[Explained], path: Path) -> bool:
        """Write `export --for_training` in a form of the kind's own, and return True. False stands for a table."""
        return False

    def best_only(self, explanation: Explained) -> Explained:
        """The explanation without what the findings do not need, so that less has to be restored."""
        return explanation

    @abstractmethod
    def size(self, explanation: Explained) -> float:
        """How much the best counterfactual changes."""

    @abstractmethod
    def findings(self, run: Records[Explained], directions: Collection[Direction]) -> Any:
        """Compute the kind's own findings for the commonest directions. findings.html and `add_findings` show them."""

    def add_examples(self, writer: "SummaryWriter", examples: Sequence[Explained], step: int) -> None:
        """Add restored explanations to TensorBoard."""
        if examples:
            writer.add_text(
                "counterfactuals/examples", "\n\n".join(markdown(explanation.card()) for explanation in examples), step
            )

    def add_findings(self, writer: "SummaryWriter", findings: Any, step: int) -> None:
        """Add the kind's own findings to TensorBoard."""
        pass

    def add_figures(self, writer: "SummaryWriter", findings: Any, step: int) -> dict[str, float]:
        """Add the histograms and pictures of a run's `Findings` to TensorBoard, and return the scalars by tag."""
        for name, counts in ((self.size_name, findings.sizes), ("probability", findings.probabilities)):
            if counts:
                writer.add_histogram(f"counterfactuals/{name}_histogram", np.array([*counts.elements()]), step, "auto")
        self.add_findings(writer, findings.own, step)
        success = findings.statuses["found"] / findings.searched if findings.searched else None
        figures = {"success": success, self.size_name: findings.mean_size}
        return {f"counterfactuals/{name}": value for name, value in figures.items() if value is not None}

    def save_overview(self, explanations: Iterable[Explained], findings: Any, folder: Path) -> None:
        """Write the kind's own files, if any, into a results folder. The explanations are restored lazily."""

    def counts(self, explanation: Explained) -> Mapping[str, int]:
        """The numbers that this explanation adds to the sums in the terminal's closing line."""
        return {}

    def closing_remark(self, counts: Counter[str], found: int) -> str:
        """The end of the terminal's closing line, given the sums of `counts` and the number of inputs that flipped."""
        return "."

    def closing_notices(self, counts: Counter[str]) -> list[str]:
        """What the terminal says after its closing line, given the sums of `counts`."""
        return []
