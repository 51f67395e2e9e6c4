"""The audit of a text classifier."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from itertools import islice, pairwise
from operator import itemgetter
from random import Random
from typing import Any, Self

from datamodules.files.cells import cell
from datamodules.files.texts import TextRow
from datamodules.messages import UserError, python_argument_names, require, with_python_argument_names
from explainers.audit.engine import AuditEngine, Case, Variant
from explainers.core.digests import content_seed
from explainers.core.engine import Query, explain_despite_failures
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import overridden
from explainers.text.checks.people import Names, gender
from explainers.text.checks.phrases import Places, Swaps
from explainers.text.checks.prose import Prose, Rewrite
from explainers.text.checks.settings import AuditSettings
from explainers.text.checks.surface import Typos, case, punctuation
from explainers.text.classifiers.identity import (
    classifier_identity,
    compare_with_predict,
    row_probabilities,
    unreadable,
    unreadable_pair,
)
from explainers.text.classifiers.inputs import Input, TextClassifierOptions, paired
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.classifiers.transformer import TransformerClassifier
from explainers.text.edits.drafts import Draft
from explainers.text.queries import column, first_rows, queries_of
from explainers.text.records import AuditedText, TextVariant, text_key
from explainers.text.settings import DEFAULT_CLASSIFIER
from lightning_modules.pretrained import without_progress_bars

Check = Callable[[Prose], Iterable[Rewrite]]


def make_checks(settings: AuditSettings, sets: Sequence[Sequence[str]]) -> dict[str, Check]:
    most = settings.variants
    makers: dict[str, Callable[[], Check]] = {
        "gender": lambda: gender,
        "names": lambda: Names(settings.seed, most or 12),
        "places": lambda: Places(most or 40),
        "typos": lambda: Typos(most or 6),
        "case": lambda: case,
        "punctuation": lambda: punctuation,
        "swaps": lambda: Swaps(sets, most or 40),
    }
    return {name: makers[name]() for name in settings.chosen}


class TextAuditEngine(AuditEngine[TextRow]):
    def __init__(
        self, classifier: Any, name: str, settings: AuditSettings, sets: Sequence[Sequence[str]], hardware: Hardware
    ) -> None:
        """`name` is what the user called the classifier."""
        self.name, self.settings, self.checks = name, settings, make_checks(settings, sets)
        super().__init__(classifier, self.checks, settings.named, hardware)
        self.is_known_by_weights = isinstance(classifier, TransformerClassifier)
        # A number was swapped inside a longer one.
        self.changed_since_revision_1 = any(re.search(r"^\d|\d$", phrase) for members in sets for phrase in members)

    @classmethod
    def load(
        cls,
        source: Any,
        options: TextClassifierOptions,
        settings: AuditSettings,
        sets: Sequence[Sequence[str]],
        hardware: Hardware,
    ) -> Self:
        with without_progress_bars():
            classifier = load_text_classifier(source, hardware, options)
        if isinstance(classifier, TransformerClassifier):
            classifier.skip_unread_work()
        return cls(classifier, str(source), settings, sets, hardware)

    def case(self, row: TextRow) -> Case:
        reason = unreadable(row.text) or unreadable_pair(row.pair)
        record = AuditedText(id=row.id, label=row.label, text=row.text, pair=row.pair, status="skipped", reason=reason)
        if reason:
            return Case(record, unreadable=bool(row.text.strip()))
        original = paired(row.text, row.pair)
        start, end = self.classifier.reach(original)
        prose = Prose(row.text, (start, end), Random())
        try:
            _ = prose.words
        except UserError as error:
            return Case(replace(record, reason=str(error)), unreadable=True)
        variants = [variant for name in self.checks for variant in self._variants(name, prose, row.pair)]
        return Case(replace(record, truncated=end - start < len(row.text)), original, variants)

    def _variants(self, check: str, prose: Prose, pair: str | None) -> Iterator[Variant]:
        """Each check draws on its own, so that adding one does not change another's variants."""
        prose.random.seed(content_seed(self.settings.seed, f"{check} {prose.text}".encode()))
        seen = {prose.text}
        for value, edits in islice(filter(itemgetter(1), self.checks[check](prose)), self.settings.variants):
            text = Draft(prose.text, edits).text
            overlap = any(one.end > other.start for one, other in pairwise(edits))
            if text not in seen and not overlap and any(map(prose.is_read, edits)):
                seen.add(text)
                yield Variant(
                    paired(text, pair), TextVariant(text, 0.0, edits, check=check, value=value, prediction="")
                )

    def ask(self, inputs: Sequence[Input]) -> list[list[float]]:
        return self.classifier.probabilities(inputs)

    def probabilities(self, rows: Sequence[TextRow]) -> list[list[float] | None]:
        return row_probabilities(self.classifier, self.hardware, rows)

    def key(self, row: TextRow) -> str:
        return text_key(row)

    def check(self, rows: Sequence[TextRow]) -> None:
        compare_with_predict(self.classifier, rows)
        self.label_check.on_sample(rows, self.probabilities, "texts")

    def identity(self, rows: Sequence[TextRow]) -> dict[str, object]:
        return classifier_identity(self.classifier, self.name, self.hardware, rows)


class TextAudit:
    """Finds where a text classifier flips although the meaning stays. Make one with `load`."""

    def __init__(self, engine: TextAuditEngine) -> None:
        self._engine = engine

    @classmethod
    @python_argument_names()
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

    @python_argument_names()
    def audit(self, text: str, *, pair: str | None = None) -> AuditedText:
        """The variants of one text that change its class, and what all the others did."""
        require(isinstance(text, str), f"audit takes one string, not a {type(text).__name__}. Use audit_many.")
        self._engine.check(first_rows([text], pair))
        return next(self._engine.explain(queries_of([text], pair)))

    @python_argument_names()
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
        return with_python_argument_names(explain_despite_failures(self._engine.explain, queries))


def _labelled(query: Query[TextRow], label: object) -> Query[TextRow]:
    return replace(query, row=replace(query.row, label=cell(label).strip() or None))
