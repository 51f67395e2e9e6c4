"""A classifier that adds up points for words, so that its counterfactuals can be worked out by hand."""

import math
from dataclasses import replace
from threading import RLock

import torch

from explainers import TIGTEC
from explainers.core.classes import Decision
from explainers.core.runtime.hardware import Hardware
from explainers.text.engine import TextEngine
from explainers.text.models import SearchParts
from explainers.text.proposers.proposals import Suggestion
from explainers.text.scoring.penalties import PenalizingGenerator
from explainers.text.scoring.shortlist import ShortlistGenerator, WordScores
from explainers.text.settings import PRESETS, TextModels


class Counting:
    """Plays every part. The logit of "positive" is the sum of the points."""

    classes = ("negative", "positive")
    at_once, sources = 1, TextModels()
    decision, lock, hardware, editor = Decision(2), RLock(), Hardware("cpu"), None

    def __init__(self, fillers=("fine", "bad"), **points):
        self.fillers, self.points = fillers, {"good": 1, "bad": -1} | points
        self.asked, self.masked, self.weighed = [], [], 0

    def probabilities(self, texts):
        self.asked += texts
        logits = (sum(self.points.get(word, 0) for word in text.split()) for text in texts)
        return [[1 / (1 + math.exp(logit)), 1 / (1 + math.exp(-logit))] for logit in logits]

    rough_probabilities = probabilities

    def visible_span(self, text):
        return 0, len(text)

    def weigh(self, passages):
        self.weighed += len(passages)
        return [[self.points.get(one.text[start:end], 0) for start, end in one.words] for one in passages]

    def can_replace(self, word):
        return True

    async def propose(self, gaps):
        self.masked += [gap.site.word.text for gap in gaps]
        return [
            [Suggestion(gap.site.replacement(one), surprisal=10.0 * (one == "odd")) for one in self.fillers]
            for gap in gaps
        ]

    async def measure(self, edits, target):
        return [10.0 * (edit.new == "clashing") for _, edit in edits]

    def warn_if_unsuited(self, row, settings):
        pass

    def embed(self, texts):
        """Only the word "far" moves a text."""
        return torch.tensor([[-1.0 if "far" in text.split() else 1.0] for text in texts])

    def parts_for(self, settings):
        generator = PenalizingGenerator([self], grammar=False)
        if self.leanings:
            generator = ShortlistGenerator(generator, self.leanings, settings.shortlist)
        return SearchParts(self, self, self.can_replace, generator, self, self, self.scorer, self.at_once)

    def explainer(self, preset="default", scorer=lambda exact: exact, **settings):
        self.classifier, self.scorer = self, scorer
        self.leanings = "shortlist" in settings and WordScores(self, self, self.hardware)
        return TIGTEC(TextEngine(self, replace(PRESETS[preset], **{"margin": 0.15, "beam_width": 4} | settings)))
