import pytest
import torch
import transformers

from explainers import Edit, UserError
from explainers.core.runtime.batching import length_batches
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.edits.drafts import Draft, EditOption, Proposal
from explainers.text.edits.words import editable_words
from explainers.text.importance import AttentionImportance, ImportanceQuery
from explainers.text.proposers.mask_model import Cloze, load_mask_model
from explainers.text.scoring.screening import CachedScreen
from tests import tiny

TEXTS = ["the film is good", "a dull story, xyzzy music and a bad cast with a really wonderful script"]
CPU = Hardware("cpu", 32)


def proposal(text, word, fillers):
    return Proposal(Draft(text), [EditOption(Edit(word.start, word.end, word.text, filler)) for filler in fillers])


@pytest.mark.parametrize("kind", ["distilbert", "bert", "roberta", "xlm-roberta", "electra", "modernbert"])
def test_screening_equals_the_full_pass_when_the_word_is_unchanged(kind, tmp_path):
    tokenizer = tiny.byte_level_tokenizer(tmp_path) if "roberta" in kind else tiny.wordpiece_tokenizer()
    more = {"local_attention": 8} if kind == "modernbert" else {}
    classifier = load_text_classifier(
        tiny.random_classifier(kind, tokenizer, 3, **more), CPU, TextClassifierOptions(tokenizer=tokenizer)
    )
    screen = CachedScreen(classifier)
    proposals = [proposal(text, word, [word.text, "awful"]) for text in TEXTS for word in editable_words(text)]
    unchanged, changed = torch.stack(screen.estimate(proposals)).unbind(1)
    exact = torch.tensor(classifier.probabilities([one.draft.text for one in proposals]))
    classifier.shorten_last_layer()
    assert len(classifier.last_layer.linears) in ((0, 3) if kind == "modernbert" else (3,))
    torch.testing.assert_close(torch.tensor(classifier.probabilities([one.draft.text for one in proposals])), exact)
    assert screen.is_faithful()
    torch.testing.assert_close(unchanged, exact, atol=1e-4, rtol=0)
    assert not torch.allclose(changed, exact, atol=1e-3)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_model_that_ignores_the_hook_is_scored_exactly(load, caplog):
    tokenizer = tiny.wordpiece_tokenizer()
    model = tiny.random_classifier("deberta-v2", tokenizer)
    explanation = load(model, tokenizer=tokenizer).explain(TEXTS[1])
    assert "cannot be screened" in caplog.text
    assert explanation.status == "found"
    unscreened = load(model, tokenizer=tokenizer, screen=False).explain(TEXTS[1])
    assert [one.edits for one in explanation.counterfactuals] == [one.edits for one in unscreened.counterfactuals]


def test_importance_is_the_last_layers_attention_from_cls_summed_over_pieces():
    tokenizer = tiny.wordpiece_tokenizer()
    model = tiny.random_classifier("distilbert", tokenizer)
    importance = AttentionImportance(load_text_classifier(model, CPU, TextClassifierOptions(tokenizer=tokenizer)))
    model.set_attn_implementation("eager")
    attention = model(**tokenizer("good xyz", return_tensors="pt"), output_attentions=True).attentions[-1]
    by_token = attention[0, :, 0].mean(dim=0).tolist()  # [CLS] good x ##y ##z [SEP]
    weights, _ = importance.weigh(
        [ImportanceQuery("good xyz", [(0, 4), (5, 8)], 0), ImportanceQuery(TEXTS[1], [(0, 1)], 0)]
    )
    assert weights == pytest.approx([by_token[1], sum(by_token[2:5])], abs=1e-5)


def test_the_mask_model_projects_only_the_masked_place_and_proposes_whole_words(encoder):
    mask_model = load_mask_model(encoder, CPU)
    shapes = []
    mask_model.model.vocab_projector.register_forward_hook(lambda _, inputs, output: shapes.append(output.shape[1]))
    (filling,) = mask_model.fill([Cloze("a [MASK] good film", (9, 13), None, script="LATIN", count=1000)])
    assert shapes == [1]
    assert {filler.word for filler in filling.fillers} == {*tiny.PRAISE, *tiny.BLAME, *tiny.NEUTRAL}


def test_batches_stay_within_the_token_budget():
    lengths = [5, 300, 40, 41, 6, 39, 42, 5]
    batches = list(length_batches(lengths, budget=100))
    assert sorted(index for batch in batches for index in batch) == list(range(8))
    assert all(len(batch) == 1 or len(batch) * max(lengths[index] for index in batch) <= 100 for batch in batches)
    assert len(batches) == 4


@pytest.mark.parametrize("pair_last", [False, True])
def test_screening_a_pair_equals_the_full_pass_when_the_word_is_unchanged(pair_last):
    tokenizer = transformers.BertTokenizer(vocab=tiny.wordpiece_tokenizer().get_vocab(), model_max_length=tiny.WINDOW)
    options = TextClassifierOptions(tokenizer=tokenizer, pair_last=pair_last)
    classifier = load_text_classifier(tiny.random_classifier("bert", tokenizer, 3), CPU, options)
    drafts = [Draft(TEXTS[0], pair=pair) for pair in (TEXTS[1], "a bad night")]
    estimates = CachedScreen(classifier).estimate(
        [Proposal(one, [EditOption(Edit(4, 8, "film", "film"))]) for one in drafts]
    )
    exact = torch.tensor(classifier.probabilities([one.input for one in drafts]))
    torch.testing.assert_close(torch.cat(estimates), exact, atol=1e-4, rtol=0)
    assert not torch.allclose(*exact, atol=1e-3)


def test_a_model_without_attention_has_its_words_ranked_by_occlusion(load, caplog):
    tokenizer = tiny.wordpiece_tokenizer()
    model = tiny.random_classifier("fnet", tokenizer)
    explainer = load(model, tokenizer=tokenizer, early_stop=4)
    assert "so occlusion ranks them" in caplog.text
    assert explainer.explain(TEXTS[0]).importance == explainer.explain(TEXTS[0], importance="occlusion").importance
    with pytest.raises(UserError, match="gives no attention"):
        explainer.explain(TEXTS[0], importance="attention")
