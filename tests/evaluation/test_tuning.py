import pytest
import yaml
from PIL import Image

from explainers.text.study import Outcome, Space, Study, ablation_tables, best, p_value
from tests.commands import explain, records, refusal

SPACE = Space(["random", "attention"], ["sentence"], ["pretrained"])


def outcome(success, sparsity=0.1, **settings):
    reference = {
        "importance": "random",
        "strategy": "static",
        "mask_model": "pretrained",
        "beam_width": 2,
        "mask_div": 1,
    }
    return Outcome(
        reference | settings, {"success": success, "similarity": 0.9, "diversity": None, "sparsity": sparsity}
    )


def test_the_t_test_is_one_tailed_toward_the_better():
    # t = 2 / sqrt(2) with 2 degrees of freedom, whose upper tail is 1/2 - t / (2 sqrt(2 + t^2)).
    assert p_value([3, 5], [1, 3], "success") == pytest.approx(0.5 - 2**0.5 / 4)
    assert p_value([3, 5], [1, 3], "sparsity") == pytest.approx(0.5 + 2**0.5 / 4)
    assert p_value([1, 1], [1, 1], "success") is None


def test_the_ablation_compares_each_value_with_its_reference():
    outcomes = [outcome(0.1), outcome(0.3), outcome(0.3, importance="attention"), outcome(0.5, importance="attention")]
    table = ablation_tables(outcomes)
    assert "| importance | random (reference) | 2 | 20.0 ± 14.1 |" in table
    assert "| importance | attention | 2 | 40.0 ± 14.1 (p = 0.146) |" in table


def test_the_best_trial_is_the_sparsest_of_the_most_successful():
    assert best([outcome(0.9, 0.01), outcome(1, 0.2), outcome(1, 0.1), outcome(0, None)]) == outcome(1, 0.1)


def test_a_killed_study_goes_on_without_losing_or_repeating_a_trial(tmp_path):
    tried = []

    def score(settings):
        tried.append(settings)
        if len(tried) == 3:
            raise KeyboardInterrupt
        return outcome(1).scores

    with pytest.raises(KeyboardInterrupt):
        list(Study(tmp_path / "100% sure?.db", SPACE, 0).run(score, 4, 1))
    study = Study(tmp_path / "100% sure?.db", SPACE, 0)
    assert len(list(study.run(score, 4, 1))) == 3
    assert len({one.settings["alpha"] for one in study.outcomes()}) == 5
    assert [one.settings["importance"] == "shap" for one in study.outcomes()] == [False] * 4 + [True]
    assert [path.name for path in tmp_path.iterdir()] == ["100% sure?.db"]


def test_tune_writes_settings_that_explain_takes(text, checkpoint, encoder, tmp_path, capsys):
    study = tmp_path / "study"
    command = ["tune", *text[1:], "--pretrained_mask_model", encoder, "--text", "a good film", "--output", study]
    explain(*command, "--trials", 2)
    explain(*command, "--trials", 3)
    assert [line[:7] for line in capsys.readouterr().out.splitlines() if "Trial" in line] == [
        "Trial 1",
        "Trial 2",
        "Trial 3",
    ]
    assert "Table 3" in (study / "ablation.md").read_text()
    assert Image.open(study / "numeric.png").width > Image.open(study / "categorical.png").width
    explain(
        "text",
        "--config",
        study / "best.yaml",
        "--classifier",
        checkpoint,
        "--text",
        "good",
        "--output",
        tmp_path / "out",
    )
    used, chosen = (
        yaml.safe_load(path.read_text()) for path in (tmp_path / "out" / "config.yaml", study / "best.yaml")
    )
    assert chosen.items() <= used.items()
    assert len(records(tmp_path / "out")) == 1
    assert "another --count" in refusal(capsys, explain, *command, "--count", 2)
