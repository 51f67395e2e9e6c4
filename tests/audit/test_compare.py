"""A second model's answers: the judge's, and those of `compare`."""

import json
import shutil

import pytest
from pyarrow import parquet

from explainers import save_results
from explainers.kinds import open_results
from explainers.runs.evaluating import store_answers
from tests.audit.hiring import named
from tests.browsing import examples_of_each_count, sticking_out
from tests.commands import explain, records, refusal
from tests.evaluation.test_text_metrics import language_model  # noqa: F401
from tests.reports.made_up import flipped


def compared(results, model, folder):
    explain("compare", results, "--classifier", named(model), "--output", folder)
    return json.loads((folder / "comparison.json").read_text())


def test_the_same_model_fixes_nothing_and_a_fair_one_all(biased_audit, tmp_path):
    same, fair = (compared(biased_audit, model, tmp_path) for model in ("biased", "fair"))
    assert (same["pairs"], same["still_flipped"], same["originals"]["changed"]) == (4, 4, 0)
    assert (fair["format"], fair["checks"]) == (1, {"gender": {"pairs": 4, "still_flipped": 0, "mended": 4}})
    assert [fair["originals"][name] for name in ("labelled", "wrong_before", "wrong")] == [21, 2, 0]


def test_the_page_shows_what_a_model_that_never_flips_gets_wrong(biased_audit, page, browser, tmp_path):
    compared(biased_audit, "hires_all", tmp_path)
    for width in (390, 1280):
        find = page(tmp_path / "report.html", width)
        assert sticking_out(browser, width) == []
    assert (
        "4 are fixed, 0 wrong on both, and 0 still flipped. The new model gets 10 of the 21" in find("#summary")[0].text
    )
    examples = examples_of_each_count(browser)
    assert examples["10 texts that only the new model gets wrong"] == [str(id) for id in (*range(5), *range(10, 15))]
    assert examples["21 texts"][:5] == ["5", "6", "15", "16", "0"]
    assert examples["4 texts with 4 pairs fixed"] == ["5", "6", "15", "16"]


def test_no_results_are_overwritten_by_a_comparison(biased_audit, capsys):
    command = ["compare", biased_audit, "--classifier", named("fair"), "--output", biased_audit]
    assert "holds other results" in refusal(capsys, explain, *command)


@pytest.fixture
def judged(tmp_path):
    """The judge follows the first flip, holds on the second, and saw the third's target all along."""
    save_results([flipped(f"good {name}", ("good", "bad"), id="same") for name in "abc"], folder := tmp_path / "out")
    store_answers(open_results(folder), "the judge", [["up", "down"], ["up", "up"], ["down", "down"]])
    return folder


def table(folder, *flags):
    explain("export", folder, "--to", folder / "table.parquet", *flags)
    return parquet.read_table(folder / "table.parquet").to_pydict()


def test_the_report_and_the_exports_sort_flips_by_the_judge(judged, page, browser):
    assert table(judged)["verdict"] == ["a second model agrees", "only this model flips", "only this model flips"]
    for_training = table(judged, "--for_training")
    assert (for_training["text"], for_training["label"]) == (["bad a", "bad b", "bad c"], ["down", "up", "down"])
    explain("report", judged)
    page(judged / "report.html")
    counts = examples_of_each_count(browser).keys()
    assert {"1 text where a second model agrees", "2 texts where only this model flips"} <= counts


def deaf(texts):
    return [{"up": 0.9, "down": 0.1} for _ in texts]


def test_a_model_that_ignores_real_changes_is_not_praised(judged, page, browser, tmp_path, capsys):
    explain("compare", judged, "--classifier", f"{__name__}:deaf", "--output", tmp_path / "compared")
    printed = capsys.readouterr().out
    assert "still flipped by 0 of 3 counterfactuals. Where one changes the meaning, it should be." in printed
    find = page(tmp_path / "compared" / "report.html")
    assert "the judge" in find("#models")[0].text and not {"mended", "fixed"} & {*find("body")[0].text.split()}
    assert [len(card.find_elements("css selector", ".warning")) for card in find("#list article")] == [1, 0, 0]
    assert "1 text with 1 pair no longer flipped where a second model agrees" in examples_of_each_count(browser)


def test_a_judge_that_names_no_class_gives_no_verdict_and_no_label(judged, capsys):
    store_answers(open_results(judged), "the judge", [["up", "down"], ["up", "no answer"], ["no answer", "up"]])
    assert table(judged)["verdict"] == ["a second model agrees", None, None]
    assert table(judged, "--for_training")["label"] == ["down", "up"]
    assert "Left out 1 counterfactual" in capsys.readouterr().err


def test_evaluate_stores_its_judges_answers(biased_audit, encoder, language_model, tmp_path):  # noqa: F811
    folder = shutil.copytree(biased_audit, tmp_path / "out")
    explain("evaluate", folder, "--judge", named("fair"), "--embedder", encoder, "--language_model", language_model)
    assert table(folder)["verdict"] == ["only this model flips"] * 4
    assert compared(folder, "fair", tmp_path / "new")["judged"]["only this model flips"]["mended"] == 4


def test_an_answer_stays_with_its_record_and_a_new_record_has_none(judged, capsys):
    _, second, third = records(judged)
    lines = (json.dumps(one) + "\n" for one in (third, second | {"text": "good z"}))
    (judged / "explanations.jsonl").write_text("".join(lines))
    assert table(judged)["judge"] == ["down", None]
    assert "--judge" in refusal(capsys, explain, "export", judged, "--for_training", "--to", judged / "extra.csv")
