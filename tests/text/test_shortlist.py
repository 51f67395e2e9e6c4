"""Fillers are shortlisted as token ids, by leanings that are kept on disk."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from explainers.core.runtime.hardware import Hardware
from explainers.text.edits.sites import EditSite
from explainers.text.proposers.mask_model import Cloze, FillerList, Vocabulary, load_mask_model
from explainers.text.scoring import shortlist
from explainers.text.scoring.shortlist import Prefilter
from tests import tiny

TEXTS = ["It is an awful story, really dull", "A good film and a lovely cast", "this was the bad bad night xyzzy"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets"


def searched(explainer):
    """The results with their whole trees, and the words that the classifier was asked about alone."""
    words, leanings = [], explainer._engine.parts.generator.word_scores.probabilities
    compute = leanings.compute
    leanings.compute = lambda some: words.extend(some) or compute(some)
    return list(explainer.explain_many(TEXTS, trace=True)), words


@pytest.mark.parametrize("keep", [(), (r"\ban?\b",)])
def test_the_sieve_spares_edits_and_changes_no_search(tigtec, monkeypatch, keep):
    def search():
        made.clear()
        return list(tigtec.explain_many(TEXTS, shortlist=2, trace=True, keep=keep)), len(made)

    async def keep_all(_sieve, _gaps, fillings):
        return [filling.fillers for filling in fillings]

    made, replacement = [], EditSite.replacement
    monkeypatch.setattr(EditSite, "replacement", lambda site, word: made.append(word) or replacement(site, word))
    sifted, few = search()
    monkeypatch.setattr(Prefilter, "apply", keep_all)
    whole, many = search()
    assert sifted == whole
    assert few < many / 2


def test_an_offer_has_each_spelling_once_and_merges_by_surprisal():
    vocabulary = Vocabulary(dict(enumerate(["Good", "good", "bad", "odd"])), {})
    one, other = (
        FillerList(vocabulary, np.array(ids), np.array(nats)) for ids, nats in [([1, 2], [1, 4]), ([0, 3], [2, 3])]
    )
    assert (one + other).distinct().words == ["good", "odd", "bad"]
    assert (one + other).among(["GOOD", "none"]).tolist() == [True, True, False, False]


def test_a_second_run_reads_the_leanings_and_finds_the_same(load, cache):
    (cold, computed), (warm, again) = searched(load()), searched(load())
    assert warm == cold
    assert "good" in computed
    assert {*again} <= {"xyzzy", "."}  # No word that the mask model lacks is stored.
    assert not any(b"xyzzy" in file.read_bytes() for file in cache.rglob("*.sqlite"))


def test_a_classifier_with_one_other_weight_reads_none_of_them(load, cache):
    tokenizer = tiny.wordpiece_tokenizer()
    model = tiny.random_classifier("distilbert", tokenizer)
    _, first = searched(load(model, tokenizer=tokenizer, early_stop=4))
    model.get_input_embeddings().weight.data[tokenizer.convert_tokens_to_ids("dull"), 0] += 1  # No probe has it.
    _, second = searched(load(model, tokenizer=tokenizer, early_stop=4))
    assert "good" in {*first} & {*second}


def test_a_black_box_is_asked_anew_in_each_run(load, cache):
    def classify(texts):
        return [[0.9, 0.1] if "bad" in text else [0.1, 0.9] for text in texts]

    (_, first), (_, second) = searched(load(classify, early_stop=4)), searched(load(classify, early_stop=4))
    assert first == second != []


@pytest.mark.parametrize("fault", ["no folder", "damaged", "pragma query_only = on", "pragma max_page_count = 1"])
def test_a_cache_that_cannot_be_used_ends_no_run(load, cache, monkeypatch, fault):
    def connect(path, real=sqlite3.connect):
        file = real(path)
        file.execute(fault)
        return file

    if fault == "no folder":
        cache.touch()
    explainer = load()
    if fault == "damaged":
        for file in cache.rglob("*.sqlite"):
            file.write_bytes(b"no database" * 100)
    if fault.startswith("pragma"):  # Read-only, and full.
        monkeypatch.setattr(sqlite3, "connect", connect)
    assert explainer.explain("a good film").status == "found"


def test_writers_share_a_file_and_the_oldest_files_go(tigtec, cache, monkeypatch):
    def opened(number=0):
        classifier = tigtec._engine.parts.classifier
        return shortlist.WordFile(classifier.model, classifier.tokenizer, lambda _: np.array([number]), words)

    words = {f"word{number}": np.full(3, number, np.float32) for number in range(40)}
    with ThreadPoolExecutor(4) as writers:
        list(writers.map(lambda file, word: file.write({word: words[word]}), [opened() for _ in words], words))
    assert {word: vector.tolist() for word, vector in opened().read([*words]).items()} == {
        word: vector.tolist() for word, vector in words.items()
    }
    monkeypatch.setattr(shortlist, "MOST_FILES", 2)
    for number in (1, 2, 3):
        opened(number)
    assert len([*cache.rglob("*.sqlite")]) == 2


def test_the_mask_models_memory_grows_with_the_device(encoder, monkeypatch):
    class Large(Hardware):
        scale = 16

    def remembered(hardware):
        mask_model = load_mask_model(encoder, hardware)
        mask_model.fill([replace(Cloze("a good film", (2, 6), None), count=count) for count in range(40)])
        return len(mask_model.cache)

    monkeypatch.setattr("explainers.text.proposers.mask_model._CACHE_SIZE", 2)
    assert (remembered(Hardware("cpu")), remembered(Large("cpu"))) == (2, 32)
