"""The methods that rank words by how much they matter to the classifier (section 3.2 of the TIGTEC paper).

Occlusion, LIME, SHAP and integrated gradients attribute the target's negative log-odds, since a confident classifier's
probabilities barely move.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Protocol

import numpy as np
import torch

from datamodules.messages import UserError, counted, log, require
from explainers.core.budget import OutOfQueries, QueryBudget
from explainers.core.digests import content_seed
from explainers.core.plugins import Plugin
from explainers.core.runtime.batching import batched, chunks, map_by_length
from explainers.text.classifiers.inputs import Input, Span, Tokens, paired
from explainers.text.classifiers.transformer import LoadedTextClassifier, TransformerClassifier
from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import EditSite, fits_beside
from explainers.text.scoring.candidates import Goal
from explainers.text.settings import IMPORTANCES, TextSettings


@dataclass(frozen=True)
class ImportanceQuery:
    """A text whose words are to be weighed, with their spans and the target class."""

    text: str
    words: list[Span]
    target: int
    pair: str | None = None
    budget: QueryBudget = field(default_factory=QueryBudget)

    @property
    def input(self) -> Input:
        return paired(self.text, self.pair)


class Importance(Protocol):
    """A method of feature attribution. Words with a higher weight are edited first."""

    def weigh(self, queries: list[ImportanceQuery]) -> list[list[float]]:
        """A weight for each word of each query. There are none for a query whose budget ran out."""


class Ranking:
    """Ranks one text's words by importance. They are weighed `anew` for each draft (evolutive), or once (static)."""

    def __init__(self, importance: Importance, sites: list[EditSite], goal: Goal, anew: bool) -> None:
        self.importance, self.sites, self.goal, self.anew = importance, sites, goal, anew
        self.order: list[EditSite] = []
        self.original_weights: tuple[tuple[int, int, float], ...] = ()
        """The start, end and weight of each word of the unedited text."""

    async def of(self, draft: Draft) -> list[EditSite]:
        """The words not yet edited, most important first."""
        free = [site for site in self.sites if fits_beside(draft, site.word)]
        if free and (self.anew or not self.order):
            spans = [draft.span(site.word) for site in free]
            query = ImportanceQuery(draft.text, spans, self.goal.target, draft.pair, self.goal.budget)
            (weights,) = await batched(self.importance.weigh, [query])
            if not weights:
                raise OutOfQueries
            weighed = list(zip(free, weights, strict=True))
            if not draft.edits:
                self.original_weights = tuple(
                    (site.word.start, site.word.end, round(weight, 6)) for site, weight in weighed
                )
            self.order = [site for site, _ in sorted(weighed, key=lambda pair: -pair[1])]
        return [site for site in self.order if fits_beside(draft, site.word)]


class RandomImportance:
    """Gives random weights, which is the paper's baseline."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def weigh(self, queries: list[ImportanceQuery]) -> list[list[float]]:
        draws = (random.Random(content_seed(self.seed, query.text.encode())) for query in queries)
        return [[draw.random() for _ in query.words] for draw, query in zip(draws, queries, strict=True)]


class AttentionImportance:
    """Weighs a word by the last layer's attention from [CLS], averaged over heads and summed over its pieces."""

    def __init__(self, classifier: TransformerClassifier) -> None:
        self.classifier = classifier

    def works(self) -> bool:
        """Whether the model gives usable attention. Some have none, or give it in a form in which no word has any."""
        try:
            (weights,) = self.weigh([ImportanceQuery("the film is good", [(0, 3), (4, 8), (12, 16)], 0)])
        except Exception:  # Each architecture raises a different error.
            return False
        return sum(weights) > 0

    @torch.inference_mode()
    def weigh(self, queries: list[ImportanceQuery]) -> list[list[float]]:
        tokens = self.classifier.tokenize([query.input for query in queries])
        lengths = list(map(len, tokens))
        # Every layer's attention comes back, and it grows with the square of the length.
        budget = self.classifier.budget * 128 // max(128, *lengths)
        attention = map_by_length(self._attention, tokens, lengths, budget)
        return list(map(sum_by_word, queries, tokens, attention))

    def _attention(self, batch: list[Tokens]) -> torch.Tensor:
        classifier = self.classifier
        # The default implementation returns no weights.
        with (
            classifier.attending_with("eager"),
            classifier.hardware.reduced_precision(),
            classifier.last_layer.only_at(0),
        ):
            output = classifier.model(**classifier.tensors(batch), output_attentions=True, return_dict=True)
        last = output.attentions[-1]  # (texts, heads, tokens, tokens)
        if last.shape[-1] != last.shape[-2]:
            raise LookupError("The attention is within a sliding window.")
        summary = [classifier.summary_place(tokens) for tokens in batch]
        return last[range(len(batch)), :, summary].float().mean(dim=1).cpu()


def sum_by_word(query: ImportanceQuery, tokens: Tokens, weights: torch.Tensor) -> list[float]:
    """For each word of the query, the sum of the weights of the tokens that overlap it."""
    words, offsets = torch.tensor(query.words).view(-1, 2), torch.tensor(tokens.offsets)
    overlap = (offsets[:, 0] < words[:, 1:]) & (offsets[:, 1] > words[:, :1])  # (words, tokens)
    return (overlap * weights[: len(tokens)]).sum(dim=1).tolist()


EVALUATIONS = 500
"""The number of texts that a method may classify for one ranking. It is SHAP's own default."""
GRADIENT_STEPS = 20
OCCLUSION_SPANS = 64
"""The number of spans that occlusion leaves out in each round on a long text.

The quarter that matter most are each split in four for the next round.
"""
_AT_ONCE = 128

Vectors = torch.Tensor | np.ndarray
NegativeLogOdds = Callable[[Vectors], torch.Tensor]
"""A function that gives the target's negative log-odds for variants of a text.

It takes (variants, words) ones and zeros, in which a one says that the word is kept.
"""


def occlusion(negative_log_odds: NegativeLogOdds, words: int, seed: int) -> Vectors:
    """Each word's weight as the fall in the negative log-odds when it is left out.

    Leaving out each word in turn takes quadratic time, so a long text is narrowed down from large spans.
    """
    weights, spans = (
        torch.zeros(words),
        torch.arange(words).tensor_split(words if words <= EVALUATIONS else OCCLUSION_SPANS),
    )
    whole = negative_log_odds(torch.ones(1, words))
    while spans:
        variants = (
            torch.stack([torch.ones(words).index_fill(0, span, 0) for span in chunk])
            for chunk in chunks(spans, _AT_ONCE)
        )
        losses = whole - torch.cat(list(map(negative_log_odds, variants)))
        for span, loss in zip(spans, losses, strict=True):
            weights[span] = loss / len(span)
        weightiest = [spans[place] for place in losses.argsort(descending=True, stable=True)[: OCCLUSION_SPANS // 4]]
        spans = tuple(part for span in weightiest if len(span) > 1 for part in span.tensor_split(min(4, len(span))))
    return weights


def lime(negative_log_odds: NegativeLogOdds, words: int, seed: int) -> Vectors:
    """Each word's weight in a ridge regression on variants of the text with random words left out (LIME)."""
    from captum._utils.models.linear_model import SkLearnRidge
    from captum.attr import Lime

    generator = torch.Generator().manual_seed(seed)

    def variant(*_: object, **_options: object) -> torch.Tensor:
        return (torch.rand(1, words, generator=generator) < 0.7).long()

    explainer = Lime(negative_log_odds, SkLearnRidge(), perturb_func=variant)
    return explainer.attribute(torch.ones(1, words), n_samples=EVALUATIONS, perturbations_per_eval=_AT_ONCE)[0]


def shap(negative_log_odds: NegativeLogOdds, words: int, seed: int) -> Vectors:
    """Each word's weight by Partition SHAP over runs of neighbouring words, as that library explains text."""
    from shap import PartitionExplainer, maskers

    masker = maskers.Partition(np.zeros((1, words)), clustering=_neighbour_tree(words))
    with _numpy_seeded(seed):  # It breaks ties with NumPy's global generator.
        explainer = PartitionExplainer(lambda kept: negative_log_odds(kept).double().numpy(), masker)
        return explainer(np.ones((1, words)), max_evals=EVALUATIONS, batch_size=_AT_ONCE, silent=True).values[0]


def _neighbour_tree(words: int) -> np.ndarray:
    """A SciPy linkage that joins neighbours in pairs, then the pairs, and so on."""
    joins: list[tuple[int, int, int, int]] = []
    level = [(word, 1) for word in range(words)]
    while len(level) > 1:
        above = []
        for (left, left_size), (right, right_size) in list(pairwise(level))[::2]:
            above.append((words + len(joins), left_size + right_size))
            joins.append((left, right, left_size + right_size, left_size + right_size))
        level = above + level[2 * len(above) :]
    return np.array(joins, dtype=float)


@contextmanager
def _numpy_seeded(seed: int) -> Iterator[None]:
    state = np.random.get_state()
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        np.random.set_state(state)


class RemovalImportance:
    """Asks the classifier about the text with some words left out, so it works on a black box."""

    def __init__(
        self, classifier: LoadedTextClassifier, method: Callable[[NegativeLogOdds, int, int], Vectors], seed: int
    ) -> None:
        self.classifier, self.method, self.seed = classifier, method, seed

    def weigh(self, queries: list[ImportanceQuery]) -> list[list[float]]:
        return [self._weigh(query) if len(query.words) > 1 else [1.0] for query in queries]

    def _weigh(self, query: ImportanceQuery) -> list[float]:
        seed = content_seed(self.seed, query.text.encode())
        try:
            return list(self.method(partial(self._negative_log_odds, query), len(query.words), seed).tolist())
        except OutOfQueries:  # The other queries of the batch go on.
            return []

    def _negative_log_odds(self, query: ImportanceQuery, kept: Vectors) -> torch.Tensor:
        variants = [paired(keeping(query, row), query.pair) for row in kept.tolist()]
        query.budget.pay_for(variants)
        answers = self.classifier.rough_probabilities(variants)
        return -torch.tensor(answers, dtype=torch.float64)[:, query.target].logit(eps=1e-12).float()


def keeping(query: ImportanceQuery, kept: list[float]) -> str:
    """The query's text without the words for which `kept` is 0."""
    parts, position = [], 0
    for (start, end), stays in zip(query.words, kept, strict=True):
        if not stays:
            parts.append(query.text[position:start])
            position = end + query.text.startswith(" ", end)
    return "".join([*parts, query.text[position:]])


class IntegratedGradients:
    """Weighs words by integrated gradients at the word embeddings. The baseline pads out the text's tokens."""

    def __init__(self, classifier: TransformerClassifier) -> None:
        self.classifier = classifier

    def weigh(self, queries: list[ImportanceQuery]) -> list[list[float]]:
        with torch.inference_mode(False), self.classifier.hardware.full_precision():
            return [self._weigh(query) for query in queries]

    def _weigh(self, query: ImportanceQuery) -> list[float]:
        from captum.attr import LayerIntegratedGradients

        if not query.budget.take(GRADIENT_STEPS):
            return []
        classifier = self.classifier

        def negative_log_odds(ids: torch.Tensor) -> torch.Tensor:
            rest = {name: values.expand_as(ids) for name, values in inputs.items()}
            logits = classifier.readout.logits(classifier.model(input_ids=ids, **rest, return_dict=True).logits)
            others = logits.index_fill(1, ids.new_tensor([query.target]), -torch.inf)
            return others.logsumexp(dim=1) - logits[:, query.target]

        (tokens,) = classifier.tokenize([query.input])
        inputs = classifier.tensors([tokens])
        ids = inputs.pop("input_ids")
        baseline = ids.masked_fill(ids.new_tensor(tokens.offsets)[:, 1] > 0, classifier.tokenizer.pad_token_id or 0)
        weights = LayerIntegratedGradients(negative_log_odds, classifier.model.get_input_embeddings()).attribute(
            ids, baseline, n_steps=GRADIENT_STEPS, internal_batch_size=max(1, classifier.budget // 4 // len(tokens))
        )
        return sum_by_word(query, tokens, weights[0].sum(dim=1).detach().float().cpu())


FORM = "def weigh(text: str, words: list[tuple[int, int]], target: str) -> list[float], with a weight for each word"


class CustomImportance:
    """Weighs words with a user's function, and checks what it returns."""

    def __init__(self, source: object, classes: Sequence[str]) -> None:
        self.plugin, self.classes = Plugin.load(source, "--importance", FORM), classes

    def weigh(self, queries: list[ImportanceQuery]) -> list[list[float]]:
        return list(map(self._weigh, queries))

    def _weigh(self, query: ImportanceQuery) -> list[float]:
        answer = self.plugin(query.text, list(query.words), self.classes[query.target])
        try:
            weights = torch.as_tensor(answer, dtype=torch.float64)
        except (TypeError, ValueError, RuntimeError, LookupError):
            raise self.plugin.misbehaved(f"returned a {type(answer).__name__} that is no list of numbers") from None
        if weights.shape != (len(query.words),):
            given = counted(len(weights), "weight") if weights.ndim == 1 else f"the shape {tuple(weights.shape)}"
            raise self.plugin.misbehaved(f"returned {given} for {counted(len(query.words), 'word')}")
        if not weights.isfinite().all():
            raise self.plugin.misbehaved("returned NaN or infinity")
        return weights.tolist()


_BY_REMOVAL = {"occlusion": occlusion, "shap": shap, "lime": lime}
_FOR_ANY = f"--importance {', '.join(_BY_REMOVAL)} or random"


def require_transformer(classifier: LoadedTextClassifier, wanted: str, instead: str) -> TransformerClassifier:
    """The classifier as a transformer. For a black box, it raises an error that suggests `instead`."""
    if not isinstance(classifier, TransformerClassifier):
        raise UserError(f"{wanted} needs the model's insides, and the classifier is a black box. Use {instead}.")
    return classifier


@dataclass(frozen=True)
class ImportanceFactory:
    """Makes the importance methods for one classifier."""

    classifier: LoadedTextClassifier

    def chosen(self, settings: TextSettings) -> Importance:
        """The method that the settings ask for."""
        name = self.automatic if settings.importance == "auto" else settings.importance
        if not isinstance(name, str) or name not in IMPORTANCES:
            return CustomImportance(name, self.classifier.classes)
        if name == "random":
            return RandomImportance(settings.seed)
        if name in _BY_REMOVAL:
            return RemovalImportance(self.classifier, _BY_REMOVAL[name], settings.seed)
        model = require_transformer(self.classifier, f"--importance {name}", _FOR_ANY)
        if name == "integrated_gradients":
            return IntegratedGradients(model)
        require(self._attends, f"This kind of classifier gives no attention to rank words by. Use {_FOR_ANY}.")
        return AttentionImportance(model)

    @cached_property
    def _attends(self) -> bool:
        return isinstance(self.classifier, TransformerClassifier) and AttentionImportance(self.classifier).works()

    @cached_property
    def automatic(self) -> str:
        """The name of the method that `auto` stands for with this classifier."""
        if isinstance(self.classifier, TransformerClassifier) and not self._attends:
            log.warning("This kind of classifier gives no attention to rank words by, so occlusion ranks them.")
        return "attention" if self._attends else "occlusion"
