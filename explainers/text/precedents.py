"""Training texts as precedents, which are compared by their sentence embeddings."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextRow, TextSource
from datamodules.messages import printable
from explainers.core.digests import digest
from explainers.core.precedents import TrainingSet
from explainers.core.runtime.feature_cache import FeatureCache, Tensors, unit_vectors, with_progress
from explainers.core.runtime.hardware import Hardware
from explainers.text.edits.words import words_in
from explainers.text.records import TextExplanation
from explainers.text.scoring.distance import SentenceEmbedder
from lightning_modules.pretrained import quiet_transformers

_TEXTS_OF_A_FILE = 2048
_LONGEST_READ, _LONGEST_SHOWN = 10_000, 600
_PROBE = "An embedder is known by what it makes of this sentence."


@dataclass(frozen=True)
class _TrainingFormat(TextFormat):
    """A format in which the run's id column may be absent. The rows are then known by their numbers."""

    def is_chosen(self, field: str) -> bool:
        return field != "id_column" and super().is_chosen(field)


def _whole(row: TextRow | TextExplanation) -> str:
    return row.text if not row.pair else f"{row.pair}\n{row.text}"


class TrainingTexts(TrainingSet[TextExplanation]):
    def __init__(self, source: str, layout: TextFormat, embedder: str, hardware: Hardware, run_id_column: str) -> None:
        tables = TextSource(source, _TrainingFormat(**vars(layout)) if layout.id_column == run_id_column else layout)
        self.rows = tables.read(tables.training_split(), need_labels=True).rows
        self.ids, self.labels = zip(*((row.id, row.label) for row in self.rows), strict=True)
        quiet_transformers()
        self.embedder = SentenceEmbedder(embedder, hardware)
        probe = self.embedder.embed([_PROBE])[0]
        cache = FeatureCache(("texts", probe.numpy().round(2).tobytes()), hardware)
        self.features = np.empty((len(self.rows), len(probe)), np.float32)
        # A file is named by its texts, so that correcting labels or adding rows leaves the others in use.
        for start in with_progress(range(0, len(self.rows), _TEXTS_OF_A_FILE), "Training texts"):
            texts = [_whole(self.rows[index]) for index in range(start, min(start + _TEXTS_OF_A_FILE, len(self.rows)))]
            stored = cache.get(digest(ascii(text).encode() for text in texts), partial(self._embedded, texts))
            self.features[start : start + len(texts)] = unit_vectors(stored["vectors"]).numpy()

    def _embedded(self, texts: list[str]) -> Tensors:
        return {"vectors": self.embedder.embed([printable(text[:_LONGEST_READ]) for text in texts]).to(torch.half)}

    def distances(self, explanations: Sequence[TextExplanation]) -> NDArray[np.floating]:
        vectors = self.embedder.hardware.within_memory(self._embedded, list(map(_whole, explanations)))["vectors"]
        return np.asarray(1 - unit_vectors(vectors).numpy() @ self.features.T)

    def is_copy(self, explanation: TextExplanation, index: int) -> bool:
        """Whether the texts are the same but for letter case and spacing."""
        return _whole(explanation).casefold().split() == _whole(self.rows[index]).casefold().split()

    def cells(self, index: int) -> Mapping[str, object]:
        row = self.rows[index]
        return {"text": row.text} | ({} if row.pair is None else {"pair": row.pair})

    def shown(self, index: int, folder: Path, beside: TextExplanation | None = None) -> Mapping[str, str]:
        text = _whole(self.rows[index])
        return {"text": text[:_LONGEST_SHOWN] + " …" * (len(text) > _LONGEST_SHOWN)}

    def word_counts(self, words: Iterable[str], classes: NDArray[np.int_]) -> dict[str, Counter[int]]:
        counts: dict[str, Counter[int]] = {word: Counter() for word in words}
        for row, number in zip(self.rows, classes.tolist(), strict=True) if counts else ():
            for word in words_in(row.text) & counts.keys() if number >= 0 else ():
                counts[word][number] += 1
        return counts
