"""Estimates of the classifier's answer for many fillers, at the cost of two tokens each.

A candidate differs from its parent in one word. So only [CLS] and that word's tokens go through the layers,
against the parent's keys and values. The other tokens do not see the change, which is what makes it an estimate.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

import regex
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from explainers.core.runtime.batching import chunks, length_batches
from explainers.text.classifiers.inputs import Input, Tokens, pieces
from explainers.text.classifiers.transformer import LoadedTextClassifier, TransformerClassifier
from explainers.text.edits.drafts import Draft, EditOption, Proposal
from explainers.text.edits.english import negates
from explainers.text.edits.words import editable_words
from explainers.text.records import Edit
from lightning_modules.pretrained import first_position

IMPLEMENTATION = "counterfoil_cached"


@dataclass
class RecordingAttention:
    """Ordinary attention over padded texts, which keeps each layer's keys and values."""

    present: torch.Tensor  # (texts, length), false at padding
    layers: list[tuple[torch.Tensor, torch.Tensor]] = field(default_factory=list)

    def attend(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, radius: int | None
    ) -> torch.Tensor:
        self.layers.append((key, value))  # each (texts, heads, length, width)
        visible = self.present[:, None, None, :]
        if radius is not None:
            places = torch.arange(key.shape[2], device=key.device)
            offsets = (places[:, None] - places).abs()
            visible = (visible & (offsets < radius)) | (offsets == 0)
        return scaled_dot_product_attention(query, key, value, visible, scale=scale)


@dataclass
class ReplayAttention:
    """Attention in which each row's few tokens see each other, and the recorded rest of their parent text."""

    record: RecordingAttention
    parents: slice  # of the recorded texts
    parent: torch.Tensor  # (rows,), counted within `parents`
    rank: torch.Tensor  # (rows,), among the rows of the same parent
    most_rows: int  # of any one parent
    places: torch.Tensor  # (rows, tokens)
    visible: torch.Tensor  # (rows, length), false at padding and at the tokens that the row stands in for
    layer: int = 0

    def attend(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, radius: int | None
    ) -> torch.Tensor:
        keys, values = (recorded[self.parents] for recorded in self.record.layers[self.layer])
        self.layer += 1
        length = keys.shape[2]
        visible = self.visible[:, None, None, :]
        within_row = query @ key.mT  # (rows, heads, tokens, tokens)
        if radius is not None:
            places = self.places[:, None, :, None]
            visible = visible & ((places - torch.arange(length, device=key.device)).abs() < radius)
            within_row = within_row.masked_fill((places - places.mT).abs() >= radius, -torch.inf)
        on_parent = self._times_parents(query, keys.mT).masked_fill(~visible, -torch.inf)
        weights = (torch.cat([on_parent, within_row], dim=-1) * scale).softmax(dim=-1).to(value.dtype)
        return self._times_parents(weights[..., :length], values) + weights[..., length:] @ value

    def _times_parents(self, rows: torch.Tensor, matrices: torch.Tensor) -> torch.Tensor:
        """Each row times its parent's matrix, without a copy of the matrix for each row."""
        grid = rows.new_zeros(len(matrices), self.most_rows, *rows.shape[1:])
        grid[self.parent, self.rank] = rows
        return torch.einsum("prhti,phij->prhtj", grid, matrices)[self.parent, self.rank]


_current: ContextVar[RecordingAttention | ReplayAttention] = ContextVar("cached_attention")


@contextmanager
def attention_by(mode: RecordingAttention | ReplayAttention) -> Iterator[None]:
    """Send the model's attention through `mode` within the block."""
    token = _current.set(mode)
    try:
        yield
    finally:
        _current.reset(token)


def _attention(
    _module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_options: object,
) -> tuple[torch.Tensor, None]:
    mixed = _current.get().attend(query, key, value, scaling or query.shape[-1] ** -0.5, sliding_window)
    return mixed.transpose(1, 2).contiguous(), None


AttentionInterface.register(IMPLEMENTATION, _attention)


# The probe is longer than the attention window of models that attend locally.
_PROBE = "the film is good and the story is bad , but we like it . " * 12
_NEXT_WORDS = regex.compile(r"(?:\s*\S{1,30}){1,2}")


class Screen(Protocol):
    """Estimates the classifier's answers for proposed edits, so that only the best are scored in full."""

    def estimate(self, proposals: list[Proposal]) -> list[torch.Tensor]:
        """The estimated probabilities for each proposal, as a tensor of (fillers, classes)."""


class BlackBoxScreen:
    """Screens with a black box's real answers, as it offers nothing cheaper. Only the best are then embedded."""

    def __init__(self, classifier: LoadedTextClassifier) -> None:
        self.classifier = classifier

    def estimate(self, proposals: list[Proposal]) -> list[torch.Tensor]:
        answers = self.classifier.rough_probabilities(
            [draft.input for proposal in proposals for draft in proposal.drafts]
        )
        table = torch.tensor(answers).view(-1, len(self.classifier.classes))
        return list(table.split([len(proposal.options) for proposal in proposals]))


@dataclass(frozen=True)
class _Row:
    """The few tokens that go through the model for one filler."""

    number: int
    """The row's index among the fillers of all proposals."""
    parent: int
    replaced: range
    """The positions of the parent's tokens that the filler replaces."""
    ids: list[int]
    """The ids of [CLS] and then of the filler's tokens."""
    types: list[int] | None
    """The token type ids, which say to which text of a pair a token belongs. None if the model takes none."""


def _span_to_reencode(draft: Draft, edit: Edit) -> tuple[tuple[int, int], str]:
    """The span of the draft that is encoded anew, and what it becomes.

    Byte-level vocabularies count the space before a word among its tokens. A negation, an insertion or a deletion
    acts through the words after it, so those come along.
    """
    text, (start, end) = draft.text, draft.span(edit)
    space = " " * text.endswith(" ", 0, start)
    far_reaching = not (edit.old and edit.new[-1:].isalnum()) or negates(edit.old) or negates(edit.new)
    next_words = match.group() if far_reaching and (match := _NEXT_WORDS.match(text, end)) else ""
    return (start - len(space), end + len(next_words)), space + edit.new + next_words


class CachedScreen:
    """Screens with a transformer, by running only the changed tokens against the parent's cached keys and values."""

    def __init__(self, classifier: TransformerClassifier) -> None:
        self.classifier = classifier
        self.first_position = first_position(classifier.model)

    def is_faithful(self) -> bool:
        """Whether an unchanged word gives the full pass's answer. Some models ignore the hook without an error."""
        words = editable_words(_PROBE[: self.classifier.visible_span(_PROBE)[1]])
        edits = [Edit(word.start, word.end, word.text, word.text) for word in words[1:2] + words[-2:-1]]
        unchanged = [Proposal(Draft(_PROBE), [EditOption(edit)]) for edit in edits]
        try:
            with self.classifier.hardware.full_precision():
                estimates = torch.cat(self._estimate(unchanged))
        except Exception:  # Each architecture raises a different error.
            return False
        exact = torch.tensor(self.classifier.probabilities([_PROBE]))
        return torch.allclose(estimates.log(), exact.log(), rtol=0, atol=1e-3)

    def estimate(self, proposals: list[Proposal]) -> list[torch.Tensor]:
        with self.classifier.hardware.reduced_precision():
            return self._estimate(proposals)

    @torch.inference_mode()
    def _estimate(self, proposals: list[Proposal]) -> list[torch.Tensor]:
        classifier = self.classifier
        texts = list(dict.fromkeys(proposal.draft.input for proposal in proposals))
        parents = classifier.tokenize(texts)
        rows = self._rows(proposals, texts, parents)
        estimates = torch.empty(len(rows), len(classifier.classes), device=classifier.hardware.device)
        with classifier.attending_with(IMPLEMENTATION):
            for batch in length_batches(list(map(len, parents)), classifier.budget):
                record = self._record([parents[index] for index in batch])
                order = {parent: place for place, parent in enumerate(batch)}
                by_width = defaultdict(list)
                for row in sorted((row for row in rows if row.parent in order), key=lambda row: order[row.parent]):
                    by_width[len(row.ids)].append(row)
                for width, alike in by_width.items():
                    for chunk in chunks(alike, max(1, classifier.hardware.token_budget // width)):
                        estimates[[row.number for row in chunk]] = self._replay(record, chunk, order)
        return list(estimates.cpu().split([len(proposal.options) for proposal in proposals]))

    def _rows(self, proposals: list[Proposal], texts: list[Input], parents: list[Tokens]) -> list[_Row]:
        rows: list[_Row] = []
        for proposal in filter(lambda proposal: proposal.options, proposals):
            parent = texts.index(proposal.draft.input)
            spans, new_texts = zip(
                *(_span_to_reencode(proposal.draft, option.edit) for option in proposal.options), strict=True
            )
            summary, replaced = (
                parents[parent].ids[0],
                {span: pieces(parents[parent].offsets, span) for span in {*spans}},
            )
            types = parents[parent].inputs.get("token_type_ids")
            encoded = self.classifier.tokenizer(list(new_texts), add_special_tokens=False)
            for span, ids in zip(spans, encoded["input_ids"], strict=True):
                # Earlier edits can push a word out of the window, and then no filler is read.
                read = ids if replaced[span] else []
                row_types = types and [types[0], *[types[replaced[span].start]] * len(read)]
                rows.append(_Row(len(rows), parent, replaced[span], [summary, *read], row_types))
        return rows

    def _record(self, parents: list[Tokens]) -> RecordingAttention:
        """Run the parents through the model, and keep each layer's keys and values."""
        inputs = self.classifier.tensors(parents)
        record = RecordingAttention(inputs["attention_mask"].bool())
        with attention_by(record), self.classifier.last_layer.only_at(0):
            self.classifier.model(**inputs)
        if not record.layers:
            raise LookupError("The model does not call the registered attention function.")
        return record

    def _replay(self, record: RecordingAttention, rows: list[_Row], order: dict[int, int]) -> torch.Tensor:
        """The estimated probabilities of the rows, which must have the same width and be sorted by parent."""
        device = self.classifier.hardware.device
        first, last = order[rows[0].parent], order[rows[-1].parent]
        sizes = Counter(row.parent for row in rows).values()
        parent, start, stop = torch.tensor(
            [(order[row.parent], row.replaced.start, row.replaced.stop) for row in rows], device=device
        ).T[..., None]  # each (rows, 1)
        ids = torch.tensor([row.ids for row in rows], device=device)
        places = (start - 1 + torch.arange(ids.shape[1], device=device)).clamp(max=self.classifier.window - 1)
        places[:, 0] = 0
        recorded = torch.arange(record.present.shape[1], device=device)
        replay = ReplayAttention(
            record,
            parents=slice(first, last + 1),
            parent=parent[:, 0] - first,
            rank=torch.tensor([rank for size in sizes for rank in range(size)], device=device),
            most_rows=max(sizes),
            places=places,
            visible=record.present[parent[:, 0]] & (recorded > 0) & ((recorded < start) | (recorded >= stop)),
        )
        inputs = {"input_ids": ids, "position_ids": places + self.first_position}
        if rows[0].types:
            inputs["token_type_ids"] = torch.tensor([row.types for row in rows], device=device)
        with attention_by(replay), self.classifier.last_layer.only_at(0):
            return self.classifier.readout(self.classifier.model(**inputs, return_dict=True).logits.float())
