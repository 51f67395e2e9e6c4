"""The classifier adds up its parts' weights as log-odds, so each answer can be worked out by hand."""

import math
from unittest import mock

import numpy as np
import pytest

from explainers.core.choice import Chooser, Verdict
from explainers.core.runtime.batching import batched, run_together


def chooser_for(log_odds, costs, **rules):
    async def ask(choices):
        probabilities = [1 / (1 + math.exp(-log_odds(choice))) for choice in choices]
        return [Verdict(one, one > 0.5, one < 0.5) for one in probabilities]

    return Chooser(costs, ask, **rules)


def adding(weights, start=-3):
    return lambda choice: start + sum(weights[part] for part in choice)


def run(search):
    return next(run_together([search], 1))


def test_the_cheapest_part_that_is_enough_is_taken():
    assert run(chooser_for(adding([9, 5, 1]), [3, 2, 1]).fewest(0.8)).parts == (1,)


def test_a_higher_aim_takes_more_parts():
    chooser = chooser_for(adding([3.5, 2, 0.1]), [1, 1, 1])
    assert [run(chooser.fewest(aim)).parts for aim in (0, 0.9)] == [(0,), (0, 1)]


def test_a_part_that_later_ones_make_needless_is_undone():
    chooser = chooser_for(adding([1, 2.5, 2.5]), [0.1, 1, 1])
    assert run(chooser.grow(0.8)) == (0, 1, 2)
    assert run(chooser.fewest(0.8)).parts == (1, 2)


def test_an_aim_out_of_reach_holds_the_result_to_the_best_that_was_reached():
    found = run(chooser_for(adding([2, 2, 0, -1]), [1] * 4).fewest(0.99))
    assert found.parts == (0, 1)
    assert found.min_probability == found.probability == pytest.approx(1 / (1 + math.exp(-1)))


def test_a_whole_guide_is_trimmed_where_no_part_helps_alone():
    chooser = chooser_for(lambda choice: 3 if {1, 3} <= {*choice} else -3, [1] * 4)
    assert run(chooser.fewest(0.9)) is None
    assert run(chooser.fewest(0.9, guides=[(0, 1, 2), (0, 1, 2, 3)])).parts == (1, 3)


def test_trimming_keeps_two_short_edits_rather_than_one_long():
    assert run(chooser_for(adding([4, 2, 2]), [10, 1, 1]).trim((0, 1, 2), 0)).parts == (1, 2)


def test_random_subsets_rank_parts_by_gain_over_cost():
    chooser = chooser_for(adding([1, -2, 4, 3]), [1, 1, 8, 1])
    order = run(chooser.weigh((0, 1, 2, 3), 14, np.random.default_rng(0)))
    assert order == [3, 0, 2, 1]
    assert run(chooser.add_in_order(order, 0.7)) == (0, 3)


def test_the_semifactual_is_the_last_step_that_keeps_the_class():
    chooser = chooser_for(adding([2, 0.5, 1]), [1] * 3)
    path = run(chooser.path((0, 1, 2)))
    assert (path, chooser.semifactual(path)) == ([(), (1,), (1, 2), (0, 1, 2)], (1, 2))
    assert chooser.semifactual(path[:1]) is None


@pytest.mark.parametrize("seed", range(30))
def test_whatever_the_classifier_no_single_part_can_be_undone(seed):
    random = np.random.default_rng(seed)
    pairs = random.normal(0.2, 1, (8, 8))
    chooser = chooser_for(lambda choice: pairs[np.ix_(choice, choice)].sum() - 2, random.uniform(0.1, 1, 8))
    found = run(chooser.fewest(0.9, guides=[tuple(range(8))]))
    undone = [tuple(other for other in found.parts if other != part) for part in found.parts]
    assert run(chooser.verdict(found.parts)).reaches(found.min_probability)
    assert not any(verdict.reaches(found.min_probability) for verdict in run(chooser.verdicts(undone)))


def test_queries_share_their_calls_and_no_choice_is_asked_twice():
    calls = []

    def classify(items):
        calls.append(items)
        return [Verdict(len(choice) / 3, len(choice) > 1) for _, choice in items]

    def search(query):
        return Chooser([1, 2, 3], lambda choices: batched(classify, [(query, one) for one in choices])).fewest(0)

    assert [found.parts for found in run_together(map(search, range(5)), 5)] == [(0, 1)] * 5
    asked = [item for call in calls for item in call]
    assert (len(calls), len(asked)) == (3, len(set(asked)))


@pytest.mark.parametrize("seed", range(10))
def test_a_lookahead_saves_calls_and_changes_no_result(seed):
    random, outcomes = np.random.default_rng(seed), []
    pairs, costs = random.normal(0.3, 1, (12, 12)), random.uniform(0.1, 1, 12)
    for lookahead in (0, 64):
        chooser = chooser_for(lambda choice: pairs[np.ix_(choice, choice)].sum() - 2, costs, lookahead=lookahead)
        chooser._ask = mock.Mock(wraps=chooser._ask)
        found = run(chooser.add_in_order(range(12), 0.9)), run(chooser.trim(tuple(range(12)), 0.9))
        outcomes.append((found, chooser._ask.call_count))
    (plain, calls), (ahead, fewer_calls) = outcomes
    assert plain == ahead and fewer_calls < calls
