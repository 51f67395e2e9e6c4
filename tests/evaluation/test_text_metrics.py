import json
import math

import pytest
import torch
import transformers

from explainers.core.judges import Judge
from explainers.core.runtime.hardware import Hardware
from explainers.text.evaluation.fluency import LanguageModel, Surprisal
from explainers.text.evaluation.judges import as_compared_model
from explainers.text.evaluation.metrics import TextMetrics
from explainers.text.evaluation.other_tools import ImportedExplanation
from tests import tiny
from tests.commands import explain, refusal
from tests.text.counting import Counting

ANGLES = {"a good film": 0, "a bad film": 60, "a fine big film": 90, "good": 0, "bad": 180}


class ByHand:
    """Embeds at the angles above, and finds each letter worth one nat."""

    def embed(self, texts):
        radians = torch.tensor([ANGLES[text] for text in texts], dtype=torch.float64).deg2rad()
        return torch.stack([radians.cos(), radians.sin()], dim=1)

    def surprisals(self, texts):
        return [Surprisal(len(text.replace(" ", "")), len(text.split())) for text in texts]


@pytest.fixture(scope="module")
def language_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language_model")
    tokenizer = tiny.byte_level_tokenizer(folder)
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), n_positions=16, n_embd=16, n_layer=1, n_head=2, initializer_range=0.3
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def evaluate(encoder, language_model):
    return lambda *flags: explain("evaluate", *flags, "--embedder", encoder, "--language_model", language_model)


def test_a_result_with_a_deletion_is_left_out_of_one_of_the_surprisals():
    class Anywhere(ByHand):
        def embed(self, texts):
            return torch.ones(len(texts), 1)

    cases = [ImportedExplanation.of("a good film", None, [(text, None)]) for text in ("a film", "a bad film")]
    closest = TextMetrics(Anywhere(), 1, ByHand()).of(cases)["closest"]
    assert (closest["added_surprisal"], closest["added_surprisal_without_deletions"]) == ((-4 - 1) / 2, -1)


def test_each_metric_has_the_value_worked_out_by_hand():
    cases = [
        ImportedExplanation.of(
            "a good film", "positive", [("a fine big film", "positive?"), ("a bad film", "negative")]
        ),
        ImportedExplanation.of("good", "negative", [("bad", "positive")]),  # The judge disagrees on this original.
        ImportedExplanation.of("nothing found", "positive", []),
    ]
    result = TextMetrics(ByHand(), 2, ByHand(), Judge(as_compared_model(Counting()), Counting.classes)).of(cases)
    assert (result["inputs"], result["success"], result["success_all"]) == (
        3,
        pytest.approx(2 / 3),
        pytest.approx(1 / 3),
    )
    assert result["diversity"] == pytest.approx(1 - 1 / (1 + (1 - math.cos(math.pi / 6)) / 2) ** 2)
    assert result["closest"] == pytest.approx(
        {
            "similarity": (0.5 - 1) / 2,
            "sparsity": (1 / 3 + 1) / 2,
            "perplexity_ratio": (math.exp(8 / 3 - 3) + math.exp(3 - 4)) / 2,
            "added_surprisal": -1,
            "added_surprisal_without_deletions": -1,
            "transfer": 1,
            "leftover": 0,
        }
    )
    assert result["all"] == pytest.approx(
        {
            "similarity": (0.25 - 1) / 2,
            "sparsity": (0.5 + 1) / 2,
            "perplexity_ratio": ((math.exp(8 / 3 - 3) + 1) / 2 + math.exp(-1)) / 2,
            "added_surprisal": ((1.5 - 1) / 2 - 1) / 2,
            "added_surprisal_without_deletions": ((1.5 - 1) / 2 - 1) / 2,
            "transfer": 0.5,
            "leftover": 0,
        }
    )


def test_position_diversity_is_the_mean_jaccard_distance():
    from explainers.text.evaluation.metrics import position_diversity

    assert position_diversity("a b c", ["x b c", "y b c", "x b z"]) == pytest.approx((0 + 0.5 + 0.5) / 3)


def test_an_interval_is_as_wide_as_the_binomial_one():
    cases = [ImportedExplanation.of("good", None, [("bad", None)] * found) for found in (0, 1) * 200]
    assert TextMetrics(ByHand(), 1).of(cases)["intervals"]["success"] == pytest.approx([0.451, 0.549], abs=0.006)


def test_surprisal_is_the_models_own_loss_and_a_long_text_is_scored_whole(language_model):
    model = LanguageModel(str(language_model), Hardware("cpu"))
    short, long = "a good film", " ".join(text for text, _ in tiny.reviews(8))
    ids = {
        text: [model.tokenizer.bos_token_id, *model.tokenizer(text, add_special_tokens=False)["input_ids"]]
        for text in (short, long)
    }
    row = torch.tensor([ids[short]])
    scored = model.surprisals([long, short])
    assert scored[1].perplexity == pytest.approx(model.model(row, labels=row).loss.exp().item(), rel=1e-4)
    windows = model._windows(0, ids[long][1:])
    assert len(windows) > 2
    assert [token for window in windows for token in window.ids[window.context :]] == ids[long][1:]
    assert math.isfinite(scored[0].perplexity)


def test_evaluate_measures_a_run_and_matches_the_judges_classes_by_order(text, evaluate, tmp_path, capsys):
    explain(*text, "--text", "a good film", "--text", "a bad cast", "--text", "?", "--output", tmp_path)
    evaluate(tmp_path, "--judge", "tests.text.test_black_boxes:counting")
    metrics, shown = json.loads((tmp_path / "metrics.json").read_text()), capsys.readouterr()
    assert (metrics["inputs"], metrics["success"], metrics["closest"]["sparsity"]) == (2, 1, pytest.approx(1 / 3))
    assert None not in [*metrics.values(), *metrics["all"].values()]
    assert "0 = negative, 1 = positive" in shown.err
    assert "closest.added_surprisal" in shown.out


def test_evaluate_says_when_nothing_was_found(text, evaluate, tmp_path, capsys):
    explain(*text, "--text", "good good good film", "--keep", "good", "--output", tmp_path)
    evaluate(tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text(), parse_constant=pytest.fail)
    assert (metrics["success"], metrics["closest"]["similarity"]) == (0, None)
    assert "No counterfactual was found" in capsys.readouterr().out


def test_evaluate_says_that_one_result_has_no_diversity(text, evaluate, tmp_path, capsys):
    explain(*text, "--text", "a good film", "--count", 1, "--output", tmp_path)
    evaluate(tmp_path)
    assert "null. It needs several counterfactuals for each input." in capsys.readouterr().out


def test_another_tools_table_is_scored_and_checked_by_the_classifier(evaluate, checkpoint, tmp_path, capsys):
    table = tmp_path / "theirs.csv"
    table.write_text("A title\nOrig_Text;Gen_Text\na good film;a bad film\ngood cast;great cast\ndull;\n")

    def metrics(*flags):
        evaluate(table, *flags)
        return json.loads((tmp_path / "theirs.csv.metrics.json").read_text())

    assert metrics()["success"] == pytest.approx(2 / 3)
    checked = metrics("--classifier", checkpoint, "--judge", checkpoint)
    assert (checked["success"], checked["all"]["sparsity"], checked["all"]["transfer"]) == pytest.approx(
        (1 / 3, 1 / 3, 1)
    )
    table.write_text("before,after\na,b\n")
    assert "needs the columns orig_text and gen_text (it has: before, after)" in refusal(capsys, evaluate, table)


@pytest.mark.parametrize(("threshold", "success"), [(0.5, 1.0), (0.99, 0.0)])
def test_another_tools_table_is_evaluated_for_one_label_at_a_threshold(tmp_path, evaluate, threshold, success):
    table = tiny.write_csv(tmp_path / "theirs.csv", [("bad", "good")], header=["orig_text", "gen_text"])
    evaluate(table, "--classifier", "tests.models.test_other_tools:by_tags", "--focus=kind", "--threshold", threshold)
    assert json.loads((tmp_path / "theirs.csv.metrics.json").read_text())["success"] == success
