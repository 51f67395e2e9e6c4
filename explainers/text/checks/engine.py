"""The audit of a text classifier."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from operator import itemgetter
from random import Random
from typing import Literal, Self

from datamodules.files.texts import TextRow
from datamodules.messages import Unreadable, UserError, python_argument_names, require
from explainers.audit.engine import AuditEngine, Variant
from explainers.core.digests import content_seed
from explainers.core.explainer import Explainer, column_values
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import overridden
from explainers.text.checks.gender import gender
from explainers.text.checks.people import Names
from explainers.text.checks.phrases import Places, Swaps
from explainers.text.checks.prose import Edits, Prose, VariantEdits
from explainers.text.checks.settings import AuditSettings, SwapsSource
from explainers.text.checks.surface import Typos, case, punctuation
from explainers.text.classifiers.inputs import Input, TextClassifierOptions, paired
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.classifiers.predictor import TextPredictor
from explainers.text.classifiers.transformer import TransformerClassifier
from explainers.text.edits.drafts import Draft
from explainers.text.records import AuditedText, TextVariant
from explainers.text.settings import DEFAULT_CLASSIFIER
from explainers.text.tigtec import text_queries
from lightning_modules.pretrained import without_progress_bars

_EDITS_IN_BRIEF = 3

Check = Callable[[Prose], Iterable[VariantEdits]]
"""A function from a text to the edits of each of its variants."""


def make_checks(settings: AuditSettings, sets: Sequence[Sequence[str]]) -> dict[str, Check]:
    """The checks that the settings enable, by name. `sets` are the rows of --swaps."""
    limit = settings.variants
    factories: dict[str, Callable[[], Check]] = {
        "gender": lambda: gender,
        "names": lambda: Names(settings.seed, limit or 12),
        "places": lambda: Places(limit or 40),
        "typos": lambda: Typos(limit or 6),
        "case": lambda: case,
        "punctuation": lambda: punctuation,
        "swaps": lambda: Swaps(sets, limit or 40),
    }
    return {name: factories[name]() for name in settings.enabled}


class TextAuditEngine(AuditEngine[TextRow, Input, AuditSettings, AuditedText]):
    """The audit engine for texts, which gets its variants from the enabled checks."""

    record_type = AuditedText
    predictor: TextPredictor

    def __init__(self, predictor: TextPredictor, settings: AuditSettings, sets: Sequence[Sequence[str]]) -> None:
        """Make the checks. `sets` are the rows of --swaps, each a set of interchangeable phrases."""
        self.checks = make_checks(settings, sets)
        super().__init__(predictor, settings, self.checks, settings.requested)
        self.is_known_by_weights = isinstance(predictor.classifier, TransformerClassifier)
        # Folders of revision 1 also have changes inside titles, and swaps of a number inside a longer one.
        has_numbers = any(re.search(r"^\d|\d$", phrase) for members in sets for phrase in members)
        self.changed_since_revision_1 = has_numbers or not {"gender", "names"}.isdisjoint(self.checks)

    @classmethod
    def load(
        cls,
        source: object,
        options: TextClassifierOptions,
        settings: AuditSettings,
        sets: Sequence[Sequence[str]],
        hardware: Hardware,
    ) -> Self:
        with without_progress_bars():
            classifier = load_text_classifier(source, hardware, options)
        if isinstance(classifier, TransformerClassifier):
            classifier.shorten_last_layer()
        return cls(TextPredictor(classifier, str(source), hardware), settings, sets)

    def variants(self, row: TextRow) -> list[Variant[Input]]:
        prose = Prose(row.text, self.predictor.classifier.visible_span(paired(row.text, row.pair)), Random())
        try:
            _ = prose.words
        except UserError as error:
            raise Unreadable(str(error)) from None
        return [variant for name in self.checks for variant in self._variants(name, prose, row.pair)]

    def _variants(self, check: str, prose: Prose, pair: str | None) -> Iterator[Variant[Input]]:
        """One check's distinct variants of a text, without those that edit only what the classifier does not read.

        Each check is seeded on its own, so that adding one does not change another's variants.
        """
        prose.random.seed(content_seed(self.settings.seed, f"{check} {prose.text}".encode()))
        seen = {prose.text}
        for value, edits in islice(filter(itemgetter(1), self.checks[check](prose)), self.settings.variants):
            text = Draft(prose.text, edits).text
            overlap = any(edit.end > following.start for edit, following in pairwise(edits))
            if text not in seen and not overlap and any(map(prose.is_read, edits)):
                seen.add(text)
                found = TextVariant(text, 0.0, edits, check=check, value=value, prediction="")
                yield Variant(paired(text, pair), found, _in_brief(edits))


def _in_brief(edits: Edits) -> str:
    """The first few distinct edits, as in "India → Iraq"."""
    distinct = list(dict.fromkeys(f"{edit.old[:30] or '(nothing)'} → {edit.new[:30] or '(nothing)'}" for edit in edits))
    return ", ".join(distinct[:_EDITS_IN_BRIEF] + ["…"] * (len(distinct) > _EDITS_IN_BRIEF))


class TextAudit(Explainer[TextRow, AuditedText]):
    """Finds where a text classifier flips although the meaning stays. Make one with `load`."""

    @classmethod
    @python_argument_names()
    def load(
        cls,
        classifier: object = DEFAULT_CLASSIFIER,
        *,
        checks: Sequence[str] | None = None,
        swaps: SwapsSource | None = None,
        variants: int | None = None,
        seed: int = 0,
        accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"] = "auto",
        batch_size: int | None = None,
        **options: object,
    ) -> Self:
        """Load the classifier, which may be any that `TIGTEC.load` takes.

        The arguments are the flags of `explain.py audit`. `swaps` may be a table's path, or a list of lists. The
        `options` are the classifier's, such as `labels`.
        """
        settings, hardware = AuditSettings(checks, swaps, variants, seed), Hardware(accelerator, 32, batch_size)
        classifier_options = overridden(TextClassifierOptions(), options)
        return cls(TextAuditEngine.load(classifier, classifier_options, settings, settings.read_swaps(), hardware))

    @python_argument_names()
    def audit(self, text: str, *, pair: str | None = None) -> AuditedText:
        """The audit of one text: the variants that change its class, and the effect of all the others."""
        require(isinstance(text, str), f"audit takes one string, not a {type(text).__name__}. Use audit_many.")
        return self._explain(next(text_queries([text], pair)), None, {})

    @python_argument_names()
    def audit_many(
        self,
        texts: Iterable[str],
        labels: Iterable[object] | None = None,
        *,
        pair: str | Iterable[str | None] | None = None,
        ids: Iterable[object] | None = None,
    ) -> Iterator[AuditedText]:
        """A record for each text, computed lazily, in order and in batches.

        `AuditSummary` and `save_results` take these records. `ids` and `labels` have a value for each text, which goes
        into its record. An export for training needs the labels.
        """
        require(not isinstance(texts, str), "audit_many takes several texts. For one, use audit.")
        inputs = column_values(texts, "texts")
        return self._explain_many(inputs, text_queries(inputs, pair), None, ids, labels, {})
