"""The audit of a text classifier, as Python programs use it."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from typing import Any, Self

from datamodules.cells import cell
from datamodules.messages import lazily_speaking_python, require, speaking_python
from datamodules.text_source import TextRow
from explainers.core.engine import Query, explain_despite_failures
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import overridden
from explainers.text.checks.engine import TextAuditEngine
from explainers.text.checks.records import AuditedText
from explainers.text.checks.settings import AuditSettings
from explainers.text.classifiers.options import TextClassifierOptions
from explainers.text.queries import column, first_rows, queries_of
from explainers.text.settings import DEFAULT_CLASSIFIER


class TextAudit:
    """Finds where a text classifier flips although the meaning stays. Make one with `load`."""

    def __init__(self, engine: TextAuditEngine) -> None:
        self._engine = engine

    @classmethod
    @speaking_python()
    def load(
        cls,
        classifier: Any = DEFAULT_CLASSIFIER,
        *,
        checks: Sequence[str] | None = None,
        swaps: Any = None,
        variants: int | None = None,
        seed: int = 0,
        accelerator: Any = "auto",
        batch_size: int | None = None,
        **options: Any,
    ) -> Self:
        """The arguments are the flags of `explain.py audit`, and `classifier` is any that `TIGTEC.load` takes.

        `swaps` may be a table's path, or a list of lists. The `options` are the classifier's, such as `labels`.
        """
        settings, hardware = AuditSettings(checks, swaps, variants, seed), Hardware(accelerator, 32, batch_size)
        about = overridden(TextClassifierOptions(), options)
        return cls(TextAuditEngine.load(classifier, about, settings, settings.read_swaps(), hardware))

    @speaking_python()
    def audit(self, text: str, *, pair: str | None = None) -> AuditedText:
        """The variants of one text that change its class, and what all the others did."""
        require(isinstance(text, str), f"audit takes one string, not a {type(text).__name__}. Use audit_many.")
        self._engine.check(first_rows([text], pair))
        return next(self._engine.explain(queries_of([text], pair)))

    @speaking_python()
    def audit_many(
        self,
        texts: Iterable[str],
        labels: Iterable[object] | None = None,
        *,
        pair: str | Iterable[str | None] | None = None,
    ) -> Iterator[AuditedText]:
        """A record for each text: lazily, in order, and batched. `AuditSummary` and `save_results` take them.

        `labels` are the texts' own, which an export for training needs.
        """
        require(not isinstance(texts, str), "audit_many takes several texts. For one, use audit.")
        queries = queries_of(texts, pair)
        self._engine.check(first_rows(texts, pair))
        if labels is not None:
            if isinstance(texts, Sized) and isinstance(labels, Sized):
                require(len(texts) == len(labels), f"There are {len(texts)} texts and {len(labels)} labels.")
            queries = (_labelled(*both) for both in zip(queries, column(labels, "labels"), strict=True))
        return lazily_speaking_python(explain_despite_failures(self._engine.explain, queries))


def _labelled(query: Query[TextRow], label: object) -> Query[TextRow]:
    return replace(query, row=replace(query.row, label=cell(label).strip() or None))
