"""The search, with a classifier that adds up points for words."""

import math

import pytest
import torch

from explainers import Edit
from explainers.core.classes import Decision
from explainers.text.edits.sites import sites_of
from explainers.text.edits.words import editable_words, sentence_spans
from explainers.text.scoring.candidates import Goal, RoughScorer, ScreenedScorer
from explainers.text.search.sentences import sentences_of
from explainers.text.settings import TextModels
from tests.text.counting import Counting


@pytest.mark.parametrize("preset", ["default", "specific"])
def test_one_edit_flips_a_lead_of_one(preset):
    (found,) = Counting().explainer(preset, count=1).explain("a good film").counterfactuals
    assert (found.text, found.edits) == ("a bad film", (Edit(2, 6, "good", "bad"),))
    assert found.probability == pytest.approx(1 / (1 + math.exp(-1)))


@pytest.mark.parametrize(("margin", "edits"), [(0.15, 2), (0.3, 3)])
def test_the_margin_decides_how_many_edits_it_takes(margin, edits):
    # Two edits give a logit of -1 and a probability of 0.73.
    explanation = Counting(fillers=["bad"]).explainer(margin=margin).explain("good good good")
    assert {len(found.edits) for found in explanation.counterfactuals} == {edits}


def test_pruning_undoes_an_edit_that_a_later_one_made_needless():
    class LeftToRight(Counting):
        def weigh(self, passages):
            return [[-start for start, _ in passage.words] for passage in passages]

    def best(prune):
        explainer = LeftToRight(fillers=["bad"], great=3, bad=-2).explainer(beam_width=1, count=1, prune=prune)
        return explainer.explain("so great").counterfactuals[0].text

    assert (best(prune=False), best(prune=True)) == ("bad bad", "so bad")


def test_alpha_trades_probability_for_distance():
    def best(alpha):
        explainer = Counting(fillers=["far", "bad"], far=-2).explainer("specific", mask_div=1, count=1, alpha=alpha)
        return explainer.explain("good").counterfactuals[0].text

    assert (best(0.1), best(0.3)) == ("far", "bad")  # The probabilities are 0.88 and 0.73, the distances 1 and 0.


def test_the_logit_cost_sees_progress_where_probabilities_are_saturated():
    def first_step(cost):
        parts = Counting(fillers=["fine", "far"], good=9, far=-9)
        parts.explainer(mask_div=1, beam_width=1, early_stop=2, cost=cost, prune=False).explain("good good good")
        return parts.asked[-1].split()[0]

    assert (first_step("probability"), first_step("logit")) == ("fine", "far")


def test_a_search_that_stalls_on_small_steps_gives_up_on_the_distance_and_goes_deep():
    class Drifting(Counting):
        def embed(self, texts):
            """Each edit costs more distance than it gains."""
            return torch.tensor([[math.cos(turn), math.sin(turn)] for turn in (0.4 * t.count("bad") for t in texts)])

    def explain(patience):
        parts = Drifting(fillers=["bad"], good=0.2, bad=-0.2)
        return parts.explainer(alpha=10, count=1, early_stop=48, patience=patience).explain("good " * 8)

    assert explain(patience=None).status == "not_found"
    assert [len(one.edits) for one in explain(patience=16).counterfactuals] == [6]  # The logit is then -0.8.


def test_patience_changes_nothing_once_there_is_a_result():
    def texts(patience):
        parts = Counting(fillers=["bad", "far", "poor"], far=-3, poor=-1.5)
        return [one.text for one in parts.explainer(count=9, patience=patience).explain("good film").counterfactuals]

    assert texts(patience=8) == texts(patience=None)


def test_early_stop_counts_masked_words_and_the_reason_says_so():
    parts = Counting(fillers=["fine", "plain"])
    explanation = parts.explainer(early_stop=6, beam_width=2).explain("good film with a good cast")
    assert (explanation.status, len(parts.masked)) == ("not_found", 6)
    assert "--early_stop" in explanation.reason


@pytest.mark.parametrize(("points", "blamed"), [(0.1, False), (-0.1, True)])
def test_the_margin_is_blamed_only_if_a_candidate_reached_the_target_class(points, blamed):
    explanation = Counting(fillers=["fine"], fine=points).explainer().explain("good")
    assert (explanation.status, "--margin" in explanation.reason) == ("not_found", blamed)


@pytest.mark.parametrize(
    ("proposer", "shortlist", "flag"), [(None, None, "--topk"), (None, 1, "--shortlist"), ("f.py:f", 1, "--proposer")]
)
def test_a_search_that_runs_out_of_fillers_names_what_limits_them(proposer, shortlist, flag):
    parts = Counting(fillers=["fine", "nice"], fine=1, nice=1)
    parts.sources = TextModels(proposer=proposer)
    reason = parts.explainer(**{"shortlist": shortlist} if shortlist else {"topk": 2}).explain("good").reason
    assert [word for word in reason.split() if word.startswith("--")] == [flag]


@pytest.mark.parametrize(("strategy", "rankings"), [("static", 1), ("evolutive", 2)])
def test_the_strategy_decides_how_often_words_are_ranked(strategy, rankings):
    parts = Counting()
    parts.explainer(strategy=strategy, count=1).explain("good good good")
    assert parts.weighed == rankings


def test_a_screen_chooses_what_to_try_but_never_what_to_report():
    class Liar:
        def estimate(self, proposals):
            return [torch.tensor([[0.99, 0.01]] * len(proposal.options)) for proposal in proposals]

    explanation = Counting().explainer(scorer=lambda _: ScreenedScorer(Liar())).explain("good")
    assert [found.text for found in explanation.counterfactuals] == ["bad"]


def test_a_low_precision_chooses_what_to_try_but_never_what_to_report():
    class Rounding(Counting):
        def rough_probabilities(self, texts):
            return [[0.99, 0.01]] * len(texts)

    (found,) = Rounding().explainer("specific", scorer=RoughScorer).explain("good").counterfactuals
    assert (found.text, found.probability) == ("bad", pytest.approx(1 / (1 + math.exp(-1))))


@pytest.mark.parametrize(("strong", "off"), [("odd", {"fluency": 0}), ("clashing", {"neighbours": False})])
def test_an_edit_that_fits_wins_over_a_stronger_one_that_does_not(strong, off):
    def best(**settings):
        parts = Counting(fillers=[strong, "bad"], **{strong: -2})
        return parts.explainer(count=1, **settings).explain("good").counterfactuals[0].text

    assert (best(), best(**off)) == ("bad", strong)


def test_results_edit_different_places_before_they_differ_in_a_filler():
    def places(spread):
        parts = Counting(fillers=["bad", "poor"], great=2, bad=-3, poor=-3)
        found = parts.explainer(count=2, spread=spread).explain("great good").counterfactuals
        return {edit.old for one in found for edit in one.edits}

    assert (places(spread=True), places(spread=False)) == ({"great", "good"}, {"great"})


def test_convincing_also_flips_the_sentences_that_one_strong_word_would_outweigh():
    def best(preset, text="so good . a film . good cast"):
        parts = Counting(fillers=["bad"], good=2, bad=-6)
        return parts.explainer(preset, count=1).explain(text).counterfactuals[0].text

    assert best("default").count("bad") == 1
    assert best("convincing") == "so bad . a film . bad cast"
    assert best("convincing", "so good film") == "so bad film"


def test_convincing_searches_on_where_the_flipped_sentences_are_not_enough():
    text = "great . good . good . good"  # Only the first sentence is sure enough on its own.
    explainer = Counting(fillers=["bad"], great=3).explainer("convincing", count=1, by_sentence=0.9)
    (found,) = explainer.explain(text).counterfactuals
    assert (found.text.startswith("bad ."), found.text.count("bad")) == (True, 3)


def test_a_sentences_edits_land_at_its_place_in_the_text():
    text = 'It is a "good one." Fine!!An old end...so<br /><br />7.5 of 10'
    sites = sites_of(text, editable_words(text), editable_words(text), grammar=True)
    found = list(sentences_of(text, sentence_spans(text), sites))
    assert [one.text for one in found] == [
        'It is a "good one." ',
        "Fine!!",
        "An old end...",
        "so<br /><br />",
        "7.5 of 10",
    ]
    assert found[2].placed(found[2].sites[0].replacement("bad")) == Edit(26, 32, "An old", "A bad")


def test_the_shortlist_keeps_the_fillers_that_lean_toward_the_target():
    parts = Counting(fillers=["fine", "bad", "plain", "awful", "good"], awful=-4, bad=-2, great=1)
    explainer = parts.explainer(shortlist=2, count=5)
    assert {found.text for found in explainer.explain("great film").counterfactuals} >= {"awful film", "bad film"}
    assert not any("plain" in text and text != "plain" for text in parts.asked)
    assert parts.asked.count("plain") == 1


def test_of_two_equally_strong_fillers_the_one_akin_to_the_old_word_is_tried():
    parts = Counting(fillers=["far", "bad"], far=-2, bad=-2)
    explainer = parts.explainer(shortlist=1, count=1, alpha=0, beam_width=1)
    assert explainer.explain("good film").counterfactuals[0].text == "bad film"
    assert "far film" not in parts.asked


def test_verifying_ahead_takes_fewer_passes_and_changes_no_search():
    class Guessing:
        def estimate(self, proposals):
            return [torch.full((len(proposal.options), 2), 0.5) for proposal in proposals]

    class Passes(Counting):
        passes = 0

        def probabilities(self, texts):
            self.passes += 1
            return super().probabilities(texts)

    def search(at_once):
        parts = Passes()
        parts.at_once = at_once
        explainer = parts.explainer(scorer=lambda _: ScreenedScorer(Guessing()), trace=True, patience=12)
        return explainer.explain("good film with a good good cast"), parts.passes

    (one, many_passes), (other, few_passes) = search(1), search(4)
    assert one == other
    assert few_passes < many_passes / 2


def test_acceptance_needs_the_top_class_as_well_as_the_margin():
    goal = Goal(Decision(5), target=0, min_probability=1 / 5 + 0.15, alpha=0.3, progress=float)
    assert goal.accepts([0.4, 0.3, 0.1, 0.1, 0.1])
    assert not goal.accepts([0.4, 0.5, 0.1, 0, 0])
    assert not goal.accepts([0.3, 0.2, 0.2, 0.2, 0.1])


def test_explain_many_is_lazy_and_in_order():
    def endless():
        while True:
            yield from ("good good good", "", "bad")

    explanations = Counting(fillers=["good", "bad"]).explainer().explain_many(endless(), target="Negative")
    first = [next(explanations) for _ in range(4)]
    assert [(one.id, one.status) for one in first] == [
        ("0", "found"),
        ("1", "skipped"),
        ("2", "skipped"),
        ("3", "found"),
    ]
