import random
import re
import shutil

import numpy as np

from explainers import load_results
from explainers.image.view import ImageView
from explainers.reports.findings import Findings, Run
from explainers.text.view import TextView
from tests import tiny
from tests.commands import explain, fit, records, refusal
from tests.reports.made_up import flipped, reviews


def findings_of(explanations):
    return Findings(Run(TextView(), lambda: explanations))


def test_a_word_is_credited_alone_only_where_no_other_edit_was_needed():
    findings = findings_of(reviews())
    (word,) = findings.own.leading
    assert (word.word, word.prediction, word.alone, word.with_others, word.occurrences) == ("worst", "up", 4, 5, 10)
    assert findings.own.replaced["up", "down"][0] == "worst"
    assert findings.own.put_in["up", "down"] == ["hat", "best", "fine"]


def test_a_word_that_is_edited_no_more_than_chance_would_is_not_named():
    lone = [flipped(f"{word} film was long and slow", (word, "our")) for word in ("the", "for")]
    common = [flipped(f"a b c d film{n}", ("c", "x") if n < 4 else (f"film{n}", "x")) for n in range(20)]
    assert findings_of(lone + common).own.leading == []


def test_the_fragile_inputs_take_the_fewest_edits_from_the_surest_prediction():
    explanations = [
        flipped("the Great film", ("Great", "Dull")),
        flipped("the great cast", ("the", "no"), ("great", "dull")),
        flipped("the end, an ace", ("an ace", "a dud"), sure=0.99),
        flipped("the great plot"),
    ]
    findings = findings_of(explanations)
    pair = findings.pairs["up", "down"]
    assert (pair.found, pair.searched, findings.sizes) == (3, 4, {1: 2, 2: 1})
    assert [one.text for _, one in findings.fragile] == ["the end, an ace", "the Great film", "the great cast"]


def test_a_pairs_mean_pictures_are_those_of_its_images(image_run):
    explanations = load_results(image_run)
    for direction, mean in Findings(Run(ImageView(), lambda: explanations)).own.means.items():
        own = [one.counterfactuals[0].image for one in explanations if (one.prediction, one.target) == direction]
        assert np.allclose(mean.counterfactual, np.mean(own, axis=0), atol=1e-6)


def test_the_report_names_a_planted_shortcut_first_and_not_for_a_clean_model(text, encoder, tmp_path):
    def planted(rows):
        draw = random.Random(0)
        rows = [(" ".join(word for word in review.split() if word != "night"), label) for review, label in rows]
        return [(review + " night" * (label == "positive" and draw.random() < 0.95), label) for review, label in rows]

    # Where the sentiment alone decides every label, a shortcut would have nothing to add.
    noisy = [(review, label if number % 5 else "negative") for number, (review, label) in enumerate(tiny.reviews(1200))]
    flags = ["--model.pretrained", encoder, "--model.learning_rate", "3e-3", "--trainer.max_epochs", 2]
    misled = fit("text_classifier", tiny.write_csv(tmp_path / "train.csv", planted(noisy)), tmp_path / "run", *flags)
    table = tiny.write_csv(tmp_path / "test.csv", planted(tiny.reviews(40, seed=1)))
    leading = {}
    for name, classifier in (("clean", []), ("misled", ["--classifier", misled])):
        explain(*text, *classifier, "--input", table, "--count", 1, "--output", tmp_path / name)
        page = (tmp_path / name / "report.html").read_text(encoding="utf-8")
        leading[name] = re.findall(r'id="leading-word"><bdi>(\w+)', page)
    assert leading["misled"] == ["night"]
    assert {*leading["clean"]} <= {*tiny.PRAISE, *tiny.BLAME}


def test_an_unfinished_run_gets_a_report_of_what_it_has(text_run, tmp_path):
    folder = shutil.copytree(text_run, tmp_path / "out")
    lines = (folder / "explanations.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "explanations.jsonl").write_bytes(b"".join(lines[:2]) + lines[2][:30])
    (folder / ".unfinished").touch()
    explain("report", folder)
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "The run is unfinished" in page
    assert ">2 texts</a>" in page
    assert "The run is unfinished" not in (text_run / "report.html").read_text(encoding="utf-8")


def test_a_folder_without_results_is_refused(tmp_path, capsys):
    assert "is not the --output" in refusal(capsys, explain, "report", tmp_path)
    assert not [*tmp_path.iterdir()]


def test_the_trace_is_a_tree_whose_paths_spell_the_candidates(text_run):
    for explanation in load_results(text_run)[:4]:
        root, *nodes = explanation.trace
        assert (root.parent, root.edit, root.outcome) == (None, None, "expanded")
        assert all(explanation.trace[node.parent].outcome == "expanded" for node in nodes)
        assert all(node.verified and node.probability >= 0.65 for node in nodes if node.outcome == "accepted")
        assert {*explanation.counterfactuals[0].edits} <= {node.edit for node in nodes}
    assert records(text_run)[4]["trace"] is None
