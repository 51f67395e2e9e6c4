"""An editor's rewrites are verified, trimmed and finished. The classifier adds up points for words."""

from functools import partial

import pytest
import torch
import transformers

from explainers import UserError
from explainers.core.runtime.hardware import Hardware
from explainers.text.chat.decoding import CopyBias, DecodingBias, SeededSampling, WordBan, WordSteering
from explainers.text.chat.local import LocalChat
from explainers.text.chat.messages import ChatRequest
from explainers.text.editor import LogitBias
from tests import tiny
from tests.text.counting import Counting


def classify(texts):
    return Counting(great=3, awful=-4).probabilities(texts)


@pytest.fixture
def results(load):
    def results(text, rewrites, **settings):
        editor = rewrites if callable(rewrites) else lambda *_: rewrites
        usual = {"labels": ["no", "yes"], "editor": editor, "proposer": lambda *_: ["bad"], "precision": 32}
        return [found.text for found in load(classify, **usual | settings).explain(text).counterfactuals]

    return results


def test_default_keeps_the_fewest_changed_words_and_every_other_byte(results):
    text = "so  good a film\twith a good cast , as we saw it"
    assert results(text, ["so awful a film with one bad cast , as we watched it"]) == [text.replace("good", "awful", 1)]


def test_one_long_edit_does_not_beat_two_short_ones(results):
    long, short = "good so so so very very awful", "bad so so bad"
    assert results("good so so good", [long, short]) == [short, long]


def test_convincing_keeps_each_sentence_that_changes_its_meaning_and_no_other(results):
    text, rewrite = "so good . we saw it . good cast .", "so awful . we watched it . bad cast ."
    assert results(text, [rewrite]) == ["so awful . we saw it . good cast ."]
    assert results(text, [rewrite], preset="convincing") == ["so awful . we saw it . bad cast ."]


@pytest.mark.parametrize("preset", ["default", "convincing"])
def test_the_word_search_goes_on_from_the_nearest_miss(results, preset):
    rewrites = ["great so so fine", "plain so so good"]
    (found,) = results("great so so good", rewrites, preset=preset, count=1, margin=0.15)
    assert found == "plain so so bad"


def test_an_editor_is_asked_again_only_while_nothing_is_accepted(results):
    replies, asked = [["I cannot help with that."], ["awful film"], ["bad bad"]], []

    def editor(*arguments):
        asked.append(arguments)
        return replies[len(asked) - 1]

    assert results("good film", editor, editor_tries=3) == ["awful film"]
    assert asked == [("good film", "yes", "no")] * 2


def test_what_is_kept_stays_whatever_the_editor_writes(results):
    assert results("good so so good", ["awful so so awful"], keep=["^good"]) == ["good so so awful"]


def test_a_wrong_return_value_shows_the_editors_form(results):
    with pytest.raises(UserError, match=r"a str, not a list.*def rewrite\(text: str"):
        results("good film", lambda *_: "bad film")


def test_convincing_says_once_that_an_editor_does_better(load, caplog):
    list(load(classify, preset="convincing").explain_many(["good", "bad"], count=1))
    load(classify, preset="convincing", editor=lambda *_: [])
    assert caplog.text.count("--editor does better") == 1


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    tokenizer = tiny.byte_level_tokenizer(folder)
    tokenizer.chat_template = "{% for one in messages %}{{ one.content }} {% endfor %}"
    torch.manual_seed(0)
    config = tiny.config("llama", tokenizer, initializer_range=0.4)
    config.max_position_embeddings, config.eos_token_id = 2000, list(range(2, len(tokenizer), 12))
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_a_local_model_answers_in_a_batch_as_it_does_alone(chat_model):
    chat = LocalChat(chat_model, "--editor", Hardware("cpu", 32))
    requests = [
        ChatRequest(("the film is", "good", text), 90, seed)
        for text in ("a", "bad cast and dull story")
        for seed in (None, 1)
    ]
    together = chat.answer(requests)
    assert together == [chat.answer([one])[0] for one in requests]
    assert len({*together} - {None}) == 4
    assert chat.answer([ChatRequest(("good " * 2000,), 10)]) == [None]


def test_a_local_editor_that_writes_nonsense_still_leaves_a_verified_result(load, chat_model, reviews):
    explainer = load(editor=chat_model, train_data=reviews, count=1)
    (found,) = explainer.explain("the film is good").counterfactuals
    assert found.probability >= 0.65
    assert explainer._engine.editor.requests >= 1


def test_a_model_that_cannot_chat_is_refused(load, encoder):
    with pytest.raises(UserError, match="no chat template"):
        load(editor=encoder)


def test_convincing_finishes_a_sentence_that_the_editor_left_half_done(results):
    text, rewrite = "good and so good . great cast .", "bad and so good . great cast ."
    settings = {"preset": "convincing", "count": 1, "margin": 0.15, "by_sentence": 0.5}
    (found,) = results(text, [rewrite], **settings)
    assert found.startswith("bad and so bad . bad")


def test_a_local_model_follows_its_text_avoids_words_and_is_steered():
    requests, words = [ChatRequest((text,), 9) for text in "ab"], ["so", "good", "bad", "plain", "awful", "."]

    def biased(written, texts=((), ()), banned=((), ()), steering=None):
        parts = WordBan(banned, "cpu"), CopyBias(texts, 0, "cpu"), steering, SeededSampling(requests, "cpu")
        return DecodingBias(*parts, prompt_length=1)(torch.tensor([[1, *written]] * 2), torch.zeros(2, 6))

    texts = [[3, 4, 3, 5], []]
    assert biased([], texts).nonzero().tolist() == [[0, 3]]
    assert biased([3, 4, 3], texts).nonzero().tolist() == [[0, 5]]
    assert biased([2, 2, 1, 2, 2], texts).lt(0).nonzero().tolist() == [[0, 1]]
    assert biased([], banned=[[2], []]).isinf().nonzero().tolist() == [[0, 2]]

    favour = partial(LogitBias(Counting(awful=-9)).of, {requests[0]: (1, 0)})
    steered = biased([], steering=WordSteering(requests, favour, lambda tokens: words[tokens[0]]))
    assert steered.tolist() == [pytest.approx([0, -1, 1, 0, 3, 0], abs=1e-4), [0] * 6]


def test_convincing_also_flips_the_clauses_that_a_flipped_sentence_leaves(load):
    def classify(texts):
        return Counting(superb=5, awful=-16).probabilities(texts)

    usual = {"labels": ["no", "yes"], "proposer": lambda *_: ["awful"], "precision": 32, "count": 1}
    text, with_editor = "a superb cast, a superb film, a good end", {"editor": lambda *_: []}
    alone, finished = (
        load(classify, preset="convincing", **usual | more).explain(text).counterfactuals[0].text
        for more in ({}, with_editor)
    )
    assert "superb" in alone and "superb" not in finished and "a good" in finished
