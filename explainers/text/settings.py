"""What a user chooses for a text search: its settings and presets, its models and its editor."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import regex

from datamodules.files.formats import TextFormat
from datamodules.messages import UserError, listed, require
from explainers.core.budget import QueryLimit
from explainers.core.classes import Decision
from explainers.core.settings import check_choices, check_counts, setting
from explainers.text.chat.messages import TIMEOUT, ServerOptions, check_address

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from explainers.text.proposers.mask_model import MaskModel


DEFAULT_CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DEFAULT_MASK_MODEL = "distilbert/distilbert-base-uncased"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_LANGUAGE_MODEL = "openai-community/gpt2"

MAX_CHARACTERS = 100_000
IMPORTANCES = ("auto", "attention", "integrated_gradients", "shap", "lime", "occlusion", "random")

ImportanceFunction: TypeAlias = Callable[[str, list[tuple[int, int]], str], Sequence[float]]
"""A user's function from a text, its words' spans and the target class to a weight for each word."""


@dataclass(frozen=True)
class TextSettings(QueryLimit):
    """The search. The values shown are the preset's.

    Args:
        count: The largest number of distinct counterfactuals for each text.
        importance: How words are ranked for editing: attention, integrated_gradients, shap, lime, occlusion, random,
            or your own function as module:name or file.py:name. auto is attention if there is any, else occlusion.
        strategy: static ranks the words once; evolutive ranks them anew for each expanded text.
        distance: The embedding in which the distance to the original is taken: the embedder's or the classifier's.
        cost: Whether the cost rewards the target's probability, as the paper does, or its logit.
        alpha: The weight of the distance in the cost.
        margin: A counterfactual must give the target a probability of at least 1/classes + margin.
        topk: The number of fillers (replacement words) that the mask model proposes for a word.
        shortlist: Try only this many fillers, those that favour the target most on their own; null for all.
        beam_width: The number of words that are masked in each expanded text.
        mask_div: The number of fillers that are kept for a word.
        early_stop: Give up after masking this many words.
        patience: Set alpha to 0 if there is no result after this many masked words plus verified candidates.
        keep: Never edit a word that a match of these regular expressions touches. Letter case is ignored.
        context: The number of tokens that the mask model sees on each side of a word; null for its whole window.
        by_sentence: First flip each sentence that, on its own, gets the predicted class with this probability.
        fluency: How much an edit's progress is discounted for each nat by which it fits its sentence badly.
        neighbours: Include in that fit how well the words on both sides go with the edit.
        grammar: Avoid doubled words. In English, keep a and an right, and function words to their own kind.
        like_for_like: In English, let no function word replace another kind of word. Copy no acronym's capitals.
        restructure: Also try deleting a word, inserting one, and negating a verb.
        pieces: Also try fillers that the mask model spells in two pieces.
        spread: Look for results that edit different places, before any that differ in a filler only.
        screen: Estimate the fillers from cached keys and values, and classify and embed only the best in full.
        surrogate: Rank words and edits by a linear model of the classifier, which is fitted once on a few hundred
            probes. Only shortlist edits are then asked about in each step.
        prune: Undo edits while the text stays accepted.
        editor_tries: How many times an editor is asked for count rewrites of a text, until one is accepted.
        trace: Record the search's tree, which the report then draws.
        seed: The seed that, together with a text's content, decides its random choices.
    """

    count: int = 3
    importance: str | ImportanceFunction = setting("auto", path="code", type=str)
    strategy: Literal["evolutive", "static"] = "evolutive"
    distance: Literal["sentence", "cls"] = "sentence"
    cost: Literal["logit", "probability"] = "logit"
    alpha: float = 0.3
    margin: float = 0.15
    topk: int = 100
    shortlist: int | None = 8
    beam_width: int = 8
    mask_div: int = 4
    early_stop: int = 500
    patience: int | None = 64
    keep: tuple[str, ...] = ()
    context: int | None = 12
    by_sentence: float | None = None
    fluency: float = 0.23
    neighbours: bool = True
    grammar: bool = True
    like_for_like: bool = setting(True, before=False)
    restructure: bool = True
    pieces: bool = False
    spread: bool = True
    screen: bool = True
    surrogate: bool = field(default=False, kw_only=True)
    prune: bool = True
    editor_tries: int = 2
    trace: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choices(self)
        require(
            callable(self.importance) or self.importance in IMPORTANCES or ":" in str(self.importance),
            f"--importance must be one of {listed(IMPORTANCES)}, or a function as module:name, not {self.importance}.",
        )
        check_counts(self, count=1000, topk=10_000, beam_width=1000, mask_div=10_000, early_stop=1_000_000)
        check_counts(self, editor_tries=100)
        if self.context is not None:
            check_counts(self, context=MAX_CHARACTERS)
        if self.patience is not None:
            check_counts(self, patience=1_000_000)
        if self.shortlist is not None:
            check_counts(self, shortlist=10_000)
        require(0 <= self.alpha < math.inf, f"--alpha must be at least 0, not {self.alpha}.")
        require(0 <= self.fluency < math.inf, f"--fluency must be at least 0, not {self.fluency}.")
        require(
            0 <= (self.by_sentence or 0) < 1, f"--by_sentence must be at least 0 and below 1, not {self.by_sentence}."
        )
        require(
            self.by_sentence is None or not self.trace,
            "--trace draws one search, and --by_sentence runs several. Leave out one, or use --preset default.",
        )
        require(
            not self.surrogate or (self.by_sentence is None and not self.trace),
            "The frugal search, which --surrogate turns on, grows no tree and takes a text whole. Leave out --trace "
            "and --by_sentence, or use --preset default.",
        )
        require(0 <= self.margin < 1, f"--margin must be at least 0 and below 1 - 1/classes, not {self.margin}.")
        object.__setattr__(self, "keep", (self.keep,) if isinstance(self.keep, str) else tuple(self.keep))
        for pattern in self.keep:
            try:
                regex.compile(pattern)
            except regex.error as error:
                raise UserError(
                    f'--keep "{pattern}" is not a regular expression ({error}). Put \\ before a literal sign.'
                ) from None

    def min_probability(self, decision: Decision, target: int) -> float:
        """The lowest probability of the target at which a counterfactual is accepted (TIGTEC's equation 6)."""
        least, classes = decision.min_probability(target, self.margin), decision.classes
        require(
            least < 1,
            f"--margin {self.margin} asks for a probability of {least:.3g}, which cannot be met. "
            f"With {classes} classes, keep it below {1 - 1 / classes:.3g}.",
        )
        return least


_PAPER_SETTINGS = TextSettings(
    cost="probability",
    topk=50,
    shortlist=None,
    beam_width=4,
    early_stop=250,
    patience=None,
    context=None,
    screen=False,
    prune=False,
    fluency=0.0,
    neighbours=False,
    grammar=False,
    like_for_like=False,
    restructure=False,
    pieces=False,
    spread=False,
)

PRESETS = {
    "default": TextSettings(),
    "convincing": TextSettings(margin=0.3, beam_width=6, patience=None, by_sentence=0.6, fluency=0.5, spread=False),
    "frugal": TextSettings(count=1, topk=200, shortlist=6, fluency=0.2, surrogate=True, max_queries=150),
    "specific": replace(_PAPER_SETTINGS, importance="attention", strategy="evolutive"),
    "agnostic": replace(_PAPER_SETTINGS, importance="shap", strategy="static"),
}


MULTILINGUAL_MASK_MODEL = "FacebookAI/xlm-roberta-base"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

NameOrPath: TypeAlias = str | os.PathLike[str]
MaskModelSource: TypeAlias = "NameOrPath | tuple[PreTrainedModel, PreTrainedTokenizerBase] | MaskModel"
EmbedderSource: TypeAlias = "NameOrPath | SentenceTransformer"
ProposerFunction: TypeAlias = Callable[[str, tuple[int, int], str], Sequence[str]]
"""A user's function from a text, a word's span and the target class to replacements for the word."""


@dataclass(frozen=True)
class TextModels:
    """The search's models.

    Args:
        mask_model: A checkpoint, a transformers folder or a Hub id. Default: distilbert/distilbert-base-uncased.
        embedder: A sentence-transformers folder or Hub id.
        multilingual: Replace both defaults with XLM-R and a multilingual MiniLM, for texts that are not English.
        proposer: Your own function, as module:name or file.py:name, that proposes words instead of the mask model.
    """

    mask_model: "MaskModelSource | None" = setting(None, path=True, type=str | None)
    embedder: EmbedderSource = setting(DEFAULT_EMBEDDER, path=True, type=str)
    multilingual: bool = False
    proposer: str | ProposerFunction | None = setting(None, path="code", type=str | None)

    @property
    def chosen_mask_model(self) -> MaskModelSource:
        return self.mask_model or (MULTILINGUAL_MASK_MODEL if self.multilingual else DEFAULT_MASK_MODEL)

    @property
    def chosen_embedder(self) -> EmbedderSource:
        return MULTILINGUAL_EMBEDDER if self.multilingual and self.embedder == DEFAULT_EMBEDDER else self.embedder


EditorFunction: TypeAlias = Callable[[str, str, str], Sequence[str]]
"""A user's function from a text, the predicted class and the target class to rewrites of the text."""


@dataclass(frozen=True, kw_only=True)
class EditorOptions:
    """The editor, which writes whole texts in the target class. They are then verified, trimmed and finished.

    Args:
        editor: A chat model's folder or Hub id, an OpenAI-compatible server's URL, or module:name of a function.
        editor_model: The model's name on that server. A key is read from OPENAI_API_KEY.
        editor_prompt: Your own prompt. It must have {text}, and may have {prediction}, {target}, {examples},
            {words} and {pair}.
        editor_timeout: How many seconds to wait for a server's answer.
        descriptions: What the prompt calls the classes.
        server_options: Entries for the body of each request to a server.
        train_data: A table or other source of labelled texts. The editor is shown the target class's nearest ones.
    """

    editor: NameOrPath | EditorFunction | None = setting(None, path=True, type=str | None)
    editor_model: str | None = None
    editor_prompt: str | None = None
    editor_timeout: float = TIMEOUT
    descriptions: Mapping[str, str] | None = setting(None, type=dict[str, str] | None)
    server_options: ServerOptions | None = setting(None, type=dict[str, Any] | None)
    train_data: NameOrPath | None = setting(None, path=True, type=str | None)
    layout: TextFormat = field(default_factory=TextFormat)
    """How `train_data` is read."""

    def __post_init__(self) -> None:
        for name in self.for_a_language_model:
            require(self.editor is not None, f"--{name} is for an editor. Name one with --editor, or leave it out.")
        check_address(self.editor, self.editor_model, "--editor")
        require(self.editor_timeout > 0, f"--editor_timeout must be above 0, not {self.editor_timeout}.")
        require(
            self.editor_prompt is None or "{text}" in self.editor_prompt,
            "--editor_prompt has no {text}, so the editor would not see it. Put that where the text belongs.",
        )

    @property
    def for_a_language_model(self) -> list[str]:
        """The names of the options that were given and that only a language model, not a function, can use."""
        own = (option for option in fields(self) if option.name.startswith(("editor_", "train_data")))
        return [option.name for option in own if getattr(self, option.name) != option.default]
