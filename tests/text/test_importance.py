import math

import pytest

from explainers.text.edits.words import editable_words
from explainers.text.importance import ImportanceQuery, RemovalImportance, occlusion
from tests.text.counting import Counting


def occluded(text):
    classifier = Counting(great=3)
    words = editable_words(text)
    passage = ImportanceQuery(text, [(word.start, word.end) for word in words], 0)
    (weights,) = RemovalImportance(classifier, occlusion, 0).weigh([passage])
    return weights, classifier.asked


def test_occlusion_weighs_a_word_by_the_log_odds_that_go_with_it():
    weights, asked = occluded("a great and good but bad film")
    assert weights == pytest.approx([0, 3, 0, 1, 0, -1, 0], abs=1e-5)
    assert len(asked) == 1 + 7


def test_occlusion_finds_the_words_of_a_long_text_without_a_pass_for_each():
    words = ["so"] * 4000
    words[7], words[2500], words[3999] = "good", "great", "good"
    weights, asked = occluded(" ".join(words))
    assert {place: round(weight) for place, weight in enumerate(weights) if weight} == {7: 1, 2500: 3, 3999: 1}
    assert len(asked) <= 1 + 64 * math.ceil(math.log(4000 / 16, 4))
