"""The editor, which rewrites whole texts: a language model with its prompt and examples, or a user's function."""

import math
import os
import random
from collections import Counter, defaultdict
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
from datamodules.messages import WarnOnce, listed, log, require
from datamodules.splits import choose_split
from explainers.core.digests import content_seed, digest
from explainers.core.plugins import Plugin, names_a_function
from explainers.core.runtime.hardware import Hardware
from explainers.text.chat.loading import load_chat
from explainers.text.chat.messages import (
    CUT_OFF,
    CUT_OFF_THINKING,
    MOST_FAVOUR,
    ChatRequest,
    class_descriptions,
    names_a_server,
)
from explainers.text.classifiers.predictor import fault_of
from explainers.text.classifiers.transformer import LoadedTextClassifier
from explainers.text.edits.rewrites import rewrite_in
from explainers.text.proposers.proposals import strings_from
from explainers.text.scoring.distance import Embedder
from explainers.text.settings import EditorOptions

_INSTRUCTION = (
    "Edit each text so that it belongs to another class. Change all that speaks for its present class, and nothing "
    "else. Keep its language and style. Answer with the edited text alone.\n\n"
)
_FIELD = regex.compile(r"\{(text|prediction|target|examples|words|pair)\}")


@dataclass(frozen=True)
class RewritePrompt:
    """The prompt for rewriting one text, with the classes by their names or descriptions."""

    text: str
    prediction: str
    target: str
    words: Sequence[str] = ()
    """The words that matter most to the classifier, which the editor is told to replace."""
    examples: Sequence[str] = ()
    pair: str | None = None

    def turns(self, template: str | None) -> tuple[str, ...]:
        """The turns of the chat: the user's template filled in, or else worked examples and then this request.

        Small models follow worked examples better than any instruction.
        """
        if template is not None:
            return (self._filled(template),)
        first, *others = (turn for prompt, answer in _WORKED_EXAMPLES for turn in (prompt._request_text(), answer))
        return (_INSTRUCTION + first, *others, self._request_text())

    def _request_text(self) -> str:
        lines = [f"Beside (not to be edited): {self.pair}"] if self.pair is not None else []
        lines += [f"Example of {self.target}: {example}" for example in self.examples]
        lines += [f"Text ({self.prediction}): {self.text}"]
        change = f" Replace: {', '.join(self.words)}." if self.words else ""
        return "\n".join([*lines, f"Make it {self.target}.{change}"])

    def _filled(self, template: str) -> str:
        """The template filled in. That takes one pass, so braces in a text or elsewhere in it are left alone."""
        lists = {"examples": "\n".join(self.examples), "words": ", ".join(self.words), "pair": self.pair or ""}
        return _FIELD.sub(lambda field: (vars(self) | lists)[field[1]], template)


_WORKED_EXAMPLES = [
    (
        RewritePrompt(
            "The soup was cold and the waiter rude. We paid $40. Never again!", "negative", "positive", ["rude", "cold"]
        ),
        "The soup was delicious and the waiter kind. We paid $40. We will be back!",
    ),
    (
        RewritePrompt(
            "Acme shares rose 5% on Monday as investors cheered its profit.",
            "finance",
            "weather",
            ["shares", "investors"],
        ),
        "Ohio temperatures rose 5 degrees on Monday as storms cleared the coast.",
    ),
    (
        RewritePrompt("How do I change my seat on this flight?", "change seat", "lost luggage", ["seat"]),
        "How do I find my lost bag from this flight?",
    ),
]


EXAMPLES_SHOWN = 1
"""The number of training texts that one prompt shows."""
_EXAMPLES_KEPT = 200
"""The most training texts that are kept for each class."""
_LONGEST = 400
"""The most characters of a training text. Longer ones are cut, and kept only where a class has too few others."""


class FewShotExamples:
    """A sample of each class's training texts, from which the editor is shown the nearest."""

    def __init__(self, source: str, layout: TextFormat, classes: Sequence[str], embedder: Embedder) -> None:
        data = TextSource(source, layout)
        split = "train" if "train" in data.splits else choose_split(data.splits, None, source)
        by_label = defaultdict(list)
        for row in data.read(split, need_labels=True).rows:
            if row.label is not None and not fault_of(row.text):
                by_label[name_key(row.label)].append(row.text)
        self.texts = [_sample(by_label.get(name_key(name), [])) for name in classes]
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
        """The target class's examples other than the text itself, the nearest to it first."""
        if not (texts := self.texts[target]):
            return []
        if target not in self.embeddings:
            self.embeddings[target] = self.embedder.embed(texts)
        order = (self.embeddings[target] @ self.embedder.embed([text])[0]).argsort(descending=True, stable=True)
        return [texts[place] for place in order.tolist() if texts[place] != text]


def _sample(texts: list[str]) -> list[str]:
    """A fixed random sample of the distinct texts, which prefers those that need no cutting."""
    distinct = list(dict.fromkeys(texts))
    random.Random(0).shuffle(distinct)
    return [text[:_LONGEST] for text in sorted(distinct, key=lambda text: len(text) > _LONGEST)[:_EXAMPLES_KEPT]]


_NO_WORD = "."


class LogitBias:
    """Steers a local editor toward the words that the classifier, given each alone, ties to the target class."""

    def __init__(self, classifier: LoadedTextClassifier) -> None:
        self.classifier, self.probabilities = classifier, dict[str, list[float]]()
        """Each word's class probabilities. This cache cannot outgrow the editor's vocabulary."""

    def of(self, flips: Mapping[ChatRequest, tuple[int, int]], words: list[tuple[ChatRequest, str]]) -> list[float]:
        """How much each word alone raises the target's log-odds against the prediction, up to a limit.

        `flips` has the predicted and the target class of each request. The words of any other request get 0.
        """
        needed = dict.fromkeys([_NO_WORD, *(word for request, word in words if request in flips)])
        if new := [word for word in needed if word not in self.probabilities]:
            self.probabilities.update(zip(new, self.classifier.rough_probabilities(new), strict=True))
        return [self._bias(word, *flips[request]) if request in flips else 0.0 for request, word in words]

    def _bias(self, word: str, prediction: int, target: int) -> float:
        def odds(text: str) -> float:
            return math.log((self.probabilities[text][target] + 1e-9) / (self.probabilities[text][prediction] + 1e-9))

        return max(-MOST_FAVOUR, min(MOST_FAVOUR, odds(word) - odds(_NO_WORD)))


FORM = "def rewrite(text: str, prediction: str, target: str) -> list[str], with whole texts"
EXAMPLES_TRIED = 8
"""The number of training texts that are tried as rewrites themselves. Only those much like the original will do."""


@dataclass(frozen=True)
class RewriteTask:
    """One attempt at rewriting a text from the predicted class into the target class."""

    text: str
    pair: str | None
    prediction: int
    target: int
    words: Sequence[str]
    """The words that matter most to the classifier."""
    wanted: int
    """The number of rewrites to ask for."""
    attempt: int
    seed: int
    steered: bool
    """Whether a local editor gets the `LogitBias`."""


class Editor(Protocol):
    """Rewrites whole texts into another class."""

    @property
    def requests(self) -> int:
        """The number of requests made so far."""

    @property
    def dropped(self) -> Counter[str]:
        """The number of replies that could not be used, by a reason that completes "The reply ..."."""

    def rewrite(self, tasks: list[RewriteTask]) -> list[list[str]]:
        """The replies for each task, which are not yet cleaned or checked."""

    def identity(self) -> dict[str, object]: ...


def _unusable(tasks: list[RewriteTask], replies: list[list[str]]) -> Counter[str]:
    rewrites = (rewrite_in(reply, task.text) for task, own in zip(tasks, replies, strict=True) for reply in own)
    return +Counter({"was no rewrite of its text": sum(rewrite is None for rewrite in rewrites)})


def dropped_replies(editor: Editor) -> str:
    """A sentence that says how many of an editor's replies were dropped, and why."""
    reasons = "; ".join(f"for {count:,}, the reply {reason}" for reason, count in editor.dropped.most_common())
    is_cut = not editor.dropped.keys().isdisjoint([CUT_OFF, CUT_OFF_THINKING])
    advice = " On a server, --server_options can raise max_tokens or lower reasoning_effort." * is_cut
    return f"{editor.dropped.total():,} of the editor's replies had to be dropped: {reasons}.{advice}"


class CustomEditor:
    """An editor that is a user's function."""

    def __init__(self, source: object, classes: Sequence[str]) -> None:
        self.plugin, self.classes, self.requests = Plugin.load(source, "--editor", FORM), classes, 0
        self.dropped = Counter[str]()

    def rewrite(self, tasks: list[RewriteTask]) -> list[list[str]]:
        self.requests += len(tasks)
        names = self.classes
        replies = [strings_from(self.plugin, task.text, names[task.prediction], names[task.target]) for task in tasks]
        self.dropped += _unusable(tasks, replies)
        return replies

    def identity(self) -> dict[str, object]:
        return {"editor": self.plugin.digest}


class ChatEditor:
    """An editor that prompts a chat model, on this machine or on a server."""

    def __init__(
        self, options: EditorOptions, classifier: LoadedTextClassifier, embedder: Embedder, hardware: Hardware
    ) -> None:
        classes, self.logit_bias = classifier.classes, LogitBias(classifier)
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
        self.chat = load_chat(
            str(options.editor),
            options.editor_model,
            "--editor",
            hardware,
            options.server_options,
            options.editor_timeout,
        )
        self._unusable, self._warn_once = Counter[str](), WarnOnce()

    @property
    def dropped(self) -> Counter[str]:
        return self.chat.dropped + self._unusable

    @property
    def requests(self) -> int:
        return self.chat.requests

    def rewrite(self, tasks: list[RewriteTask]) -> list[list[str]]:
        near = [self.examples.near(task.text, task.target) if self.examples else [] for task in tasks]
        requests = [self._requests(task, examples) for task, examples in zip(tasks, near, strict=True)]
        flips = {
            request: (task.prediction, task.target)
            for task, task_requests in zip(tasks, requests, strict=True)
            for request in task_requests
            if task.steered
        }
        favour = partial(self.logit_bias.of, flips) if flips else None
        answers = iter(self.chat.answer([request for task_requests in requests for request in task_requests], favour))
        replies = [[reply for reply in islice(answers, len(own)) if reply is not None] for own in requests]
        self._unusable += _unusable(tasks, replies)
        if not all(replies):
            self._warn_once(f"{dropped_replies(self)} Where none is left, the word search takes over.", "dropped")
        return [[*own, *guides[:EXAMPLES_TRIED]] for own, guides in zip(replies, near, strict=True)]

    def _requests(self, task: RewriteTask, near: list[str]) -> list[ChatRequest]:
        """A request for each rewrite wanted. The first request of the first attempt is for the likeliest answer.

        Each other one is sampled, and shows the next nearest examples.
        """
        requests = []
        for number in range(task.attempt * task.wanted, (task.attempt + 1) * task.wanted):
            examples = near[number * EXAMPLES_SHOWN :][:EXAMPLES_SHOWN] or near[:EXAMPLES_SHOWN]
            prompt = RewritePrompt(
                task.text, self.names[task.prediction], self.names[task.target], task.words, examples, task.pair
            )
            seed = content_seed(task.seed + number, task.text.encode()) if number else None
            turns = prompt.turns(self.options.editor_prompt)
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
    """Load the editor that the options name: a chat model, or a user's function."""
    source = options.editor
    if names_a_server(source) or (isinstance(source, str | os.PathLike) and not names_a_function(source)):
        return ChatEditor(options, classifier, embedder, hardware)
    if unused := options.for_a_language_model:
        log.warning("An --editor that is a function has no use for %s.", listed(f"--{name}" for name in unused))
    return CustomEditor(source, classifier.classes)
