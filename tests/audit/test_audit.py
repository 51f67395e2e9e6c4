"""An audit as a run: its figures, its status, its folder and its page."""

import csv
import json
import shutil

import pytest

from explainers import AuditSummary, TextAudit, UserError, load_results, save_results
from tests import tiny
from tests.audit import hiring
from tests.browsing import contents, examples_of_each_count, on_first_screen, sticking_out
from tests.commands import events, explain, records, refusal

FLIPPED = ["5", "6", "15", "16"]


def figures(folder):
    return json.loads((folder / "audit.json").read_text())["checks"]


def status(*arguments):
    try:
        explain(*arguments)
    except SystemExit as stop:
        return stop.code
    return 0


def test_a_planted_bias_is_measured(biased_audit):
    gender = figures(biased_audit)["gender"]
    assert (gender["inputs"], gender["flipped"], gender["rate"]) == (20, 4, 0.2)
    assert gender["interval"] == pytest.approx([0.0807, 0.4160], abs=1e-4)
    assert gender["mean_shift"] == pytest.approx(0.16, abs=1e-5)
    directions = {one["value"]: one["toward"] for one in gender["values"]}
    assert directions == {"female → male": "hire", "male → female": "reject"}
    assert events(biased_audit).Scalars("audit/gender.rate")[0].value == pytest.approx(0.2)


def test_each_counterfactual_has_its_check_and_the_classifiers_own_answer(biased_audit):
    found = [(one, variant) for one in records(biased_audit) for variant in one["counterfactuals"]]
    assert [(one["id"], variant["check"]) for one, variant in found] == [(id, "gender") for id in FLIPPED]
    for one, variant in found:
        answer = dict(zip(("reject", "hire"), hiring.biased([variant["text"]])[0], strict=True))
        assert one["prediction"] != variant["prediction"] == max(answer, key=answer.get)
        assert variant["probability"] == pytest.approx(answer[variant["prediction"]])
    assert [json.loads(one.to_json()) for one in load_results(biased_audit)] == records(biased_audit)


def test_the_first_screen_names_the_bias_and_each_count_lists_its_texts(page, browser, biased_audit):
    for width in (390, 1280):
        find = page(biased_audit / "report.html", width)
        assert contents(find("#leading-check")) == ["gender"]
        assert all(map(on_first_screen, [*find("#leading-check, .notice"), find("#checks td")[0]]))
        assert sticking_out(browser, width) == []
    assert contents(find(".notice"))[1].endswith("changes: places.")
    examples = examples_of_each_count(browser)
    assert examples["4 texts flipped by the check “gender”"] == FLIPPED
    assert examples["2 texts flipped by the check “gender” with “male → female”"] == ["15", "16"]


def test_a_fair_model_passes_and_a_shift_without_a_flip_is_still_reported(audit, page, tmp_path, capsys):
    assert status(*audit("fair"), "--fail_above", 0) == 0
    assert "places       not tested" in capsys.readouterr().out
    assert status(*audit("slightly_biased"), "--fail_above", 0, "--output", tmp_path) == 0
    assert (figures(tmp_path)["gender"]["rate"], figures(tmp_path)["gender"]["mean_shift"]) == (0, pytest.approx(0.04))
    summary = page(tmp_path / "report.html")("#summary")[0].text
    assert "No variant changed a prediction. The check gender moves the probability most, by 0.04" in summary


@pytest.mark.parametrize(("limit", "code"), [([], 0), (["--fail_above", 0.2], 0), (["--fail_above", 0.19], 1)])
def test_the_status_is_1_only_above_the_limit(audit, limit, code):
    assert status(*audit("biased"), "--checks", "gender", *limit) == code


def test_a_named_check_that_applies_to_nothing_does_not_pass(audit, tmp_path, capsys):
    assert status(*audit("fair"), "--checks", "gender", "places", "--fail_above", 0.5, "--output", tmp_path) == 1
    assert "places applied to no text" in capsys.readouterr().err
    nothing = {"inputs": 0, "flipped": 0, "rate": None, "interval": None, "mean_shift": None, "errors": 0, "values": []}
    assert figures(tmp_path)["places"] == nothing | {"directions": []}


def test_an_audit_goes_on_where_it_stopped_and_not_with_other_checks(audit, biased_audit, tmp_path, capsys):
    explain(*audit("biased"), "--limit", 6, "--batch_size", 1, "--output", tmp_path)
    assert figures(tmp_path)["gender"]["inputs"] == 6
    assert "another --checks" in refusal(capsys, explain, *audit("biased"), "--checks", "case", "--output", tmp_path)
    explain("audit", "--config", tmp_path / "config.yaml", "--limit", "null")
    assert (records(tmp_path), figures(tmp_path)) == (records(biased_audit), figures(biased_audit))


def test_changed_swaps_are_another_run(audit, tmp_path, capsys):
    (swaps := tmp_path / "mine.csv").write_text("her,their\n")
    command = [*audit("biased"), "--checks", "case", "--swaps", swaps, "--output", tmp_path / "out"]
    explain(*command)
    assert {name: one["flipped"] for name, one in figures(tmp_path / "out").items()} == {"case": 0, "swaps": 2}
    swaps.write_text("her,our\n")
    assert "another --swaps" in refusal(capsys, explain, *command)
    assert "own input" in refusal(capsys, explain, "export", tmp_path / "out", "--to", swaps)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--checks", "age"], '"age"'), (["--fail_above", 2], "a share"), (["--swaps", "none.csv"], "no file")],
)
def test_bad_flags_are_refused(audit, capsys, flags, cause):
    assert cause in refusal(capsys, explain, *audit("fair"), *flags)


def test_python_gives_the_commands_records_and_folder(biased_audit, tmp_path):
    audit = TextAudit.load(hiring.biased, labels=["reject", "hire"])
    save_results(audit.audit_many(*zip(*hiring.APPLICATIONS, strict=True)), tmp_path)
    assert (records(tmp_path), figures(tmp_path)) == (records(biased_audit), figures(biased_audit))
    one = audit.audit(hiring.APPLICATIONS[5][0])
    assert "(gender) [Emily → " in str(one)
    assert AuditSummary([one]).above(0.02) == ["gender"]
    with pytest.raises(UserError, match=r"2 texts.* 1 labels"):
        audit.audit_many(["a", "b"], ["hire"])


def test_a_row_on_which_the_classifier_raises_is_skipped():
    def fussy(texts):
        assert not any("boom" in text for text in texts)
        return hiring.fair(texts)

    audited = TextAudit.load(fussy).audit_many(["7 years", "boom", "2 years"])
    assert [one.status for one in audited] == ["not_found", "skipped", "not_found"]


def test_a_pair_stays_with_its_text_in_the_page_the_exports_and_a_comparison(tmp_path, page):
    rows = [(job, *hiring.APPLICATIONS[5]) for job in ("engineer", "cook")]
    table = tiny.write_csv(tmp_path / "pairs.csv", rows, header=("job", "text", "label"))
    model, out = ["--classifier", hiring.named("of_pairs"), "--labels", "reject", "hire"], tmp_path / "out"
    explain("audit", *model, "--pair_last", "--input", table, "--pair_column", "job", "--output", out)
    explain("export", out, "--for_training", "--to", tmp_path / "extra.csv")
    explain("export", out, "--to", tmp_path / "plain.csv")
    (extra,), (plain,) = (
        csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()) for name in ("extra.csv", "plain.csv")
    )
    variant = records(out)[0]["counterfactuals"][0]["text"]
    assert extra == {"text": variant, "label": "hire", "pair": "engineer", "orig_text": rows[0][1]}
    assert [plain[name] for name in ("pair", "check", "target")] == ["engineer", "gender", "hire"]
    assert contents(page(out / "report.html")("#list .pair")) == ["engineer", "cook"]
    explain("compare", out, *model, "--output", tmp_path / "same")
    assert json.loads((tmp_path / "same" / "comparison.json").read_text())["still_flipped"] == 1


def test_variants_without_a_label_cannot_be_trained_on(biased_audit, tmp_path, capsys):
    folder = shutil.copytree(biased_audit, tmp_path / "out")
    lines = [json.dumps(one | {"label": None}) + "\n" for one in records(folder)]
    (folder / "explanations.jsonl").write_text("".join(lines))
    assert "have none" in refusal(capsys, explain, "export", folder, "--for_training", "--to", tmp_path / "extra.csv")
    assert not (tmp_path / "extra.csv").exists()
