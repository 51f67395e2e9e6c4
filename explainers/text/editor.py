"""The editor, which rewrites whole texts: a language model with its prompt and examples, or a user's function."""

import math
import os
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Protocol

import regex
import torch

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource
from datamodules.labels import name_key
from datamodules.messages import listed, log, require
from datamodules.splits import choose_split
from explainers.core.digests import content_seed, digest
from explainers.core.plugins import Plugin, names_a_function
from explainers.core.runtime.hardware import Hardware
from explainers.text.chat.loading import load_chat
from explainers.text.chat.messages import MOST_FAVOUR, ChatRequest, class_descriptions, names_a_server
from explainers.text.classifiers.predictor import fault_of
from explainers.text.classifiers.transformer import LoadedTextClassifier
from explainers.text.proposers.proposals import strings_from
from explainers.text.scoring.distance import Embedder
from explainers.text.settings import EditorOptions

_BRIEF = (
    "Edit each text so that it belongs to another class. Change all that speaks for its present class, and nothing "
    "else. Keep its language and style. Answer with the edited text alone.\n\n"
)
_FIELD = regex.compile(r"\{(text|prediction|target|examples|words|pair)\}")


@dataclass(frozen=True)
class Order:
    """One text to rewrite, with the classes in words."""

    text: str
    prediction: str
    target: str
    words: Sequence[str] = ()
    """Those that matter most to the classifier."""
    examples: Sequence[str] = ()
    pair: str | None = None

    def turns(self, template: str | None) -> tuple[str, ...]:
        """Small models follow worked examples better than any instruction."""
        if template is not None:
            return (self._filled(template),)
        first, *others = (turn for order, answer in _WORKED for turn in (order._asked(), answer))
        return (_BRIEF + first, *others, self._asked())

    def _asked(self) -> str:
        lines = [f"Beside (not to be edited): {self.pair}"] if self.pair is not None else []
        lines += [f"Example of {self.target}: {example}" for example in self.examples]
        lines += [f"Text ({self.prediction}): {self.text}"]
        change = f" Replace: {', '.join(self.words)}." if self.words else ""
        return "\n".join([*lines, f"Make it {self.target}.{change}"])

    def _filled(self, template: str) -> str:
        """In one pass, so that braces in a text or in the rest of the template are left alone."""
        lists = {"examples": "\n".join(self.examples), "words": ", ".join(self.words), "pair": self.pair or ""}
        return _FIELD.sub(lambda field: (vars(self) | lists)[field[1]], template)


_WORKED = [
    (
        Order(
            "The soup was cold and the waiter rude. We paid $40. Never again!", "negative", "positive", ["rude", "cold"]
        ),
        "The soup was delicious and the waiter kind. We paid $40. We will be back!",
    ),
    (
        Order(
            "Acme shares rose 5% on Monday as investors cheered its profit.",
            "finance",
            "weather",
            ["shares", "investors"],
        ),
        "Ohio temperatures rose 5 degrees on Monday as storms cleared the coast.",
    ),
    (
        Order("How do I change my seat on this flight?", "change seat", "lost luggage", ["seat"]),
        "How do I find my lost bag from this flight?",
    ),
]


SHOWN = 1
_KEPT = 200
"""Of each class."""
_LONGEST = 400
"""Characters. Longer texts are cut, and kept only where a class has too few others."""


class FewShotExamples:
    def __init__(self, source: str, layout: TextFormat, classes: Sequence[str], embedder: Embedder) -> None:
        data = TextSource(source, layout)
        split = "train" if "train" in data.splits else choose_split(data.splits, None, source)
        by_label = defaultdict(list)
        for row in data.read(split, need_labels=True).rows:
            if row.label is not None and not fault_of(row.text):
                by_label[name_key(row.label)].append(row.text)
        self.texts = [_some_of(by_label.get(name_key(name), [])) for name in classes]
        require(
            any(self.texts),
            f"The labels in --train_data ({listed(by_label)}) are not the classifier's classes ({listed(classes)}). "
            "Rename those with --labels.",
        )
        if missing := [name for name, texts in zip(classes, self.texts, strict=True) if not texts]:
            log.warning("--train_data has no text of %s, so the editor is shown none.", listed(missing))
        self.embedder, self.embeddings = embedder, dict[int, torch.Tensor]()

    @property
    def digest(self) -> str:
        return digest([ascii(self.texts).encode()])

    def near(self, text: str, target: int) -> list[str]:
        """The nearest first."""
        if not (texts := self.texts[target]):
            return []
        if target not in self.embeddings:
            self.embeddings[target] = self.embedder.embed(texts)
        order = (self.embeddings[target] @ self.embedder.embed([text])[0]).argsort(descending=True, stable=True)
        return [texts[place] for place in order.tolist() if texts[place] != text]


def _some_of(texts: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    random.Random(0).shuffle(distinct)
    return [text[:_LONGEST] for text in sorted(distinct, key=lambda text: len(text) > _LONGEST)[:_KEPT]]


_NO_WORD = "."


class LogitBias:
    def __init__(self, classifier: LoadedTextClassifier) -> None:
        self.classifier, self.known = classifier, dict[str, list[float]]()
        """It cannot outgrow the editor's vocabulary."""

    def of(self, flips: Mapping[ChatRequest, tuple[int, int]], words: list[tuple[ChatRequest, str]]) -> list[float]:
        """How much each word alone raises the target's log-odds against the prediction. `flips` has those two."""
        asked = dict.fromkeys([_NO_WORD, *(word for request, word in words if request in flips)])
        if new := [word for word in asked if word not in self.known]:
            self.known.update(zip(new, self.classifier.rough_probabilities(new), strict=True))
        return [self._favour(word, *flips[request]) if request in flips else 0.0 for request, word in words]

    def _favour(self, word: str, prediction: int, target: int) -> float:
        def odds(text: str) -> float:
            return math.log((self.known[text][target] + 1e-9) / (self.known[text][prediction] + 1e-9))

        return max(-MOST_FAVOUR, min(MOST_FAVOUR, odds(word) - odds(_NO_WORD)))


FORM = "def rewrite(text: str, prediction: str, target: str) -> list[str], with whole texts"
GUIDES = 8
"""Real texts that are tried as rewrites themselves. Only those that are much like the original will do."""


@dataclass(frozen=True)
class Task:
    text: str
    pair: str | None
    prediction: int
    target: int
    words: Sequence[str]
    """Those that matter most to the classifier."""
    wanted: int
    attempt: int
    seed: int


class Editor(Protocol):
    @property
    def requests(self) -> int:
        """Made so far."""

    def rewrite(self, tasks: list[Task]) -> list[list[str]]:
        """Each one's replies, as they came."""

    def identity(self) -> dict[str, object]: ...


class OwnEditor:
    def __init__(self, source: object, classes: Sequence[str]) -> None:
        self.plugin, self.classes, self.requests = Plugin.load(source, "--editor", FORM), classes, 0

    def rewrite(self, tasks: list[Task]) -> list[list[str]]:
        self.requests += len(tasks)
        names = self.classes
        return [strings_from(self.plugin, task.text, names[task.prediction], names[task.target]) for task in tasks]

    def identity(self) -> dict[str, object]:
        return {"editor": self.plugin.digest}


class ChatEditor:
    def __init__(
        self, options: EditorOptions, classifier: LoadedTextClassifier, embedder: Embedder, hardware: Hardware
    ) -> None:
        classes, self.favours = classifier.classes, LogitBias(classifier)
        self.options, self.names = options, class_descriptions(classes, options.descriptions)
        if (
            any(name.upper().startswith("LABEL ") or name.isdigit() for name in self.names)
            and not options.editor_prompt
        ):
            log.warning("Names like %s tell an editor nothing. Give --labels or --descriptions.", listed(classes, 2))
        source = options.train_data
        self.examples = (
            None if source is None else FewShotExamples(os.fspath(source), options.layout, classes, embedder)
        )
        self.chat = load_chat(str(options.editor), options.editor_model, "--editor", hardware, options.editor_timeout)

    @property
    def requests(self) -> int:
        return self.chat.requests

    def rewrite(self, tasks: list[Task]) -> list[list[str]]:
        near = [self.examples.near(task.text, task.target) if self.examples else [] for task in tasks]
        asked = [self._requests(task, examples) for task, examples in zip(tasks, near, strict=True)]
        # Beside a pair, a word has no leaning of its own.
        flips = {
            one: (task.prediction, task.target)
            for task, some in zip(tasks, asked, strict=True)
            for one in some
            if task.pair is None
        }
        favour = partial(self.favours.of, flips) if flips else None
        answers = iter(self.chat.answer([request for some in asked for request in some], favour))
        return [
            [*filter(None, islice(answers, len(some))), *guides[:GUIDES]]
            for some, guides in zip(asked, near, strict=True)
        ]

    def _requests(self, task: Task, near: list[str]) -> list[ChatRequest]:
        """The first is for the likeliest answer. Each other is sampled, and shows the next nearest examples."""
        requests = []
        for number in range(task.attempt * task.wanted, (task.attempt + 1) * task.wanted):
            examples = near[number * SHOWN :][:SHOWN] or near[:SHOWN]
            order = Order(
                task.text, self.names[task.prediction], self.names[task.target], task.words, examples, task.pair
            )
            seed = content_seed(task.seed + number, task.text.encode()) if number else None
            turns = order.turns(self.options.editor_prompt)
            requests.append(ChatRequest(turns, len(task.text.encode()), seed, tuple(task.words), task.text))
        return requests

    def identity(self) -> dict[str, object]:
        options = self.options
        return {
            "editor": self.chat.identity,
            "editor_prompt": options.editor_prompt,
            "descriptions": options.descriptions,
            "train_data": self.examples and self.examples.digest,
        }


def load_editor(
    options: EditorOptions, classifier: LoadedTextClassifier, embedder: Embedder, hardware: Hardware
) -> Editor:
    source = options.editor
    if names_a_server(source) or (isinstance(source, str | os.PathLike) and not names_a_function(source)):
        return ChatEditor(options, classifier, embedder, hardware)
    if unused := options.for_a_language_model:
        log.warning("An --editor that is a function has no use for %s.", listed(f"--{name}" for name in unused))
    return OwnEditor(source, classifier.classes)
