"""What a kind of input supplies to the terminal, the report, TensorBoard and exports."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from datamodules.messages import UserError, printable
from explainers.core.cards import markdown
from explainers.core.interface import Interface
from explainers.core.judges import Answers
from explainers.core.records import Explained

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


Group = tuple[Hashable, ...]
"""Names a set of examples, such as ("status", "found"). A template's `link` takes the same."""


@dataclass(frozen=True)
class Note:
    """About an original, or about one counterfactual. A group of the latter shows that one without the others."""

    groups: Iterable[Group] = ()
    remark: str | None = None
    warns: bool = False


Annotate = Callable[[int, Any], Sequence[Note]]
"""From a record's number and the record as it is stored: the original's note, and then any counterfactuals'."""


def quoted(name: object) -> str:
    """Users' text within a sentence of ours, whose direction it may not disturb."""
    return f"“\u2068{printable(str(name))}\u2069”"


Direction = tuple[str, str]
"""The predicted class and the target."""


class View(Interface, Generic[Explained], abstract=True):
    """How the explanations of one kind of input are shown. `AuditView` changes what differs for an audit."""

    noun: str
    package: str
    """Its page/ folder has the kind's part of the report: findings.html, examples.js and examples.css."""
    most_examples = 10_000
    size_name: str
    """What `size` is called in TensorBoard."""
    template = "findings.html"
    outcomes = ("found", "not found")
    """What the terminal calls inputs with and without a counterfactual."""
    flips_first = False
    """Whether a full report keeps the inputs that flip, because they are few, and TensorBoard shows only those."""
    audit_sampling = ""
    """Where an audit's checks try only some of the variants that there are."""

    @abstractmethod
    def columns(self, first: Explained) -> dict[str, type]:
        """Of an export, beside those that every kind has. The type `object` is found from the cells."""

    @abstractmethod
    def cells(self, one: Explained, found: Any) -> dict[str, object]:
        """For those columns. `found` is one of the counterfactuals, or None."""

    @abstractmethod
    def example(self, one: Explained) -> dict[str, object]:
        """What examples.js needs to draw a restored explanation, with an entry in `results` for each counterfactual."""

    def notes(self, explanation: Explained) -> list[Note]:
        """What the report adds to the original of a stored record, and then to each of its counterfactuals."""
        return []

    def is_printed(self, explanation: Explained) -> bool:
        """Whether the terminal shows it during a run."""
        return True

    def training_labels(self, explanation: Explained, answers: Answers | None) -> Sequence[str | None]:
        """The label of each counterfactual in `export --for_training`, given the judge's `answers`."""
        if answers is None:
            raise UserError(
                f"A counterfactual may or may not keep its original's label, and no judge has seen those of input "
                f"{explanation.id[:60]}. Run explain.py evaluate with --judge on the folder first."
            )
        return answers.counterfactuals

    def groups(self, one: Explained) -> Iterable[Group]:
        """Those of a stored record, which the counts of findings.html `link` to."""
        return ()

    def training_row(self, one: Explained, found: Any, label: str) -> dict[str, Any]:
        """A counterfactual as `export --for_training` writes it."""
        raise UserError(f"--for_training takes no {self.noun}s. Leave it out, and the table has every counterfactual.")

    def best_only(self, one: Explained) -> Explained:
        """Without what the findings do not need, so that less has to be restored."""
        return one

    @abstractmethod
    def size(self, one: Explained) -> float:
        """How much the best counterfactual changes."""

    @abstractmethod
    def findings(
        self,
        explanations: Callable[[], Iterable[Explained]],
        restored: Callable[[Explained], Explained],
        directions: Collection[Direction],
    ) -> Any:
        """What findings.html and `add_findings` show, for the commonest directions."""

    def add_examples(self, writer: "SummaryWriter", examples: Sequence[Explained], step: int) -> None:
        if examples:
            writer.add_text("counterfactuals/examples", "\n\n".join(markdown(one.card()) for one in examples), step)

    def add_findings(self, writer: "SummaryWriter", findings: Any, step: int) -> None:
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
        """Write any file of its own into a results folder. The explanations are restored as they are asked for."""

    def counts(self, one: Explained) -> Mapping[str, int]:
        """What the terminal's closing line sums."""
        return {}

    def closing_remark(self, counts: Counter[str], found: int) -> str:
        return "."
