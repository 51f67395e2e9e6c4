"""The pages of audits and comparisons say only what their examples show."""

import re

import numpy as np
import pandas as pd

from explainers import TextAudit, save_results
from tests.audit.test_baseline import CLASSES, LABELS, TEXTS, audited, biased, fair
from tests.browsing import browser, contents, examples_of_each_count, page  # noqa: F401
from tests.commands import explain, records


def words(elements):
    return [" ".join(re.sub("[\u2068\u2069\u200e]", "", text).split()) for text in contents(elements)]


def drifting(rows):
    """Every other town raises the probability a little, except that the last one sinks one applicant."""
    town = rows.town.str[5:].astype(int)
    return np.where((town == 7) & (rows.age == 20), 0.4, 0.6 + 0.04 * town)


def test_flips_are_given_in_their_own_direction_and_every_value_can_be_shown(tmp_path, browser, page):  # noqa: F811
    towns = [f"town {number}" for number in range(8)]
    pd.DataFrame({"age": [20, *range(30, 67)], "town": ["town 0"] * 30 + towns}).to_csv(
        tmp_path / "rows.csv", index=False
    )
    flags = ["--classifier", f"{__name__}:drifting", "--labels", "low", "high", "--columns", "town"]
    explain("audit", "table", *flags, "--input", tmp_path / "rows.csv", "--output", tmp_path / "out")
    find = page(tmp_path / "out" / "report.html")
    assert words(find("#values-1 tbody tr"))[0].startswith("town 0 → town 71 of 31 1 high → low")
    assert sum(row.is_displayed() for row in find("#values-1 tbody tr")) == 5
    find(".values .unfold")[0].click()
    assert sum(row.is_displayed() for row in find("#values-1 tbody tr")) == 56
    stored = {record["id"]: record for record in records(tmp_path / "out")}
    directions = {title: ids for title, ids in examples_of_each_count(browser).items() if "flipped from" in title}
    assert len(directions) == 2
    for title, ids in directions.items():
        old, new = re.search("from “(.*)” to “(.*)”", title).groups()
        assert {(stored[id]["prediction"], stored[id]["target"]) for id in ids} == {(old, new)}


def test_a_count_of_tried_inputs_shows_that_checks_variants_and_those_that_held(tmp_path, page):  # noqa: F811
    save_results(audited(biased, TEXTS[:1], LABELS[:1]), tmp_path / "out")
    find = page(tmp_path / "out" / "report.html")
    assert len(find("#list ins")) == 1
    next(
        link
        for link in find("#checks a")
        if "given the check" in link.get_attribute("title") and "case" in link.get_attribute("title")
    ).click()
    assert not find("#list ins")
    held = [item for item in find("#list .held li") if item.is_displayed()]
    assert len(held) == 3 and words(held)[0].startswith("case: “His → his”, probability 0.90")


def compared(tmp_path, explanations, model, capsys):
    save_results(explanations, tmp_path / "out")
    capsys.readouterr()
    flags = ["--classifier", f"tests.audit.test_baseline:{model}", "--labels", *CLASSES]
    explain("compare", tmp_path / "out", *flags, "--output", tmp_path / "compared")
    printed = capsys.readouterr()
    return tmp_path / "compared" / "report.html", printed.out + printed.err


def test_a_pair_that_the_new_model_gets_wrong_twice_is_not_fixed(tmp_path, capsys, browser, page):  # noqa: F811
    report, printed = compared(tmp_path, audited(biased), "slipping", capsys)
    assert "20 flips: 18 fixed, 2 wrong on both, 0 still flipped." in printed and "mended" not in printed
    find = page(report)
    assert "test_baseline:slipping" in words(find("#models"))[0]
    assert examples_of_each_count(browser)["2 texts with 2 pairs wrong on both"] == ["12", "14"]
    find = page(report)
    find("#mistakes")[0].click()
    assert words(find("#list article > .warning")) == [
        "a mistake of the new model alone: labelled hire",
        "a mistake of both models: labelled hire",
    ]


def test_a_search_finds_the_new_models_answers(tmp_path, capsys, page):  # noqa: F811
    audit = TextAudit.load(fair, labels=CLASSES, checks=["case"])
    report, _ = compared(tmp_path, [*audit.audit_many(TEXTS[:1])], "constant", capsys)
    find = page(report)
    find("#search")[0].send_keys("reject")
    assert len(find("#list article")) == 1


def test_a_comparison_warns_of_the_same_model_and_of_a_run_of_mistakes(tmp_path, capsys, page):  # noqa: F811
    report, printed = compared(tmp_path, [record for record in audited(biased) if record.is_mistake], "biased", capsys)
    notices = " ".join(words(page(report)(".notice")))
    for warning in ("probably the same model", "has broken cannot show up"):
        assert warning in printed and warning in notices
