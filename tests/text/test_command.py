import io
import subprocess
import sys

import pytest
import torch
import yaml

from explainers import TIGTEC, TextExplanation
from lightning_modules.training.shared_files import locked
from tests import tiny
from tests.commands import ROOT, explain, records, refusal

ROWS = [
    ("007", "a good film", "positive"),
    ("b", " ", "negative"),
    ("c", "dull", "positive"),
    ("d", "bad cast", "Negative"),
]


@pytest.fixture
def table(tmp_path):
    return tiny.write_csv(tmp_path / "rows.csv", ROWS, header=("ID", "Text", "Label"))


def test_a_run_prints_and_stores_a_record_for_each_row(text, table, tmp_path, capsys, tigtec):
    explain(*text, "--input", table, "--output", tmp_path / "out")
    stored, shown = records(tmp_path / "out"), capsys.readouterr().out
    assert [(one["id"], one["status"]) for one in stored] == [
        ("007", "found"),
        ("b", "skipped"),
        ("c", "found"),
        ("d", "found"),
    ]
    assert {*stored[0]} == {
        "format",
        "id",
        "text",
        "pair",
        "prediction",
        "probabilities",
        "target",
        "status",
        "reason",
        "truncated",
        "label",
        "importance",
        "trace",
        "queries",
        "counterfactuals",
    }
    best = TextExplanation.from_record(stored[0]).counterfactuals[0]
    assert best.edits == tigtec.explain("a good film").counterfactuals[0].edits
    assert f"{stored[0]['probabilities']['negative']:.2f} → {best.probability:.2f}" in shown
    assert f"[{best.edits[0].old} → {best.edits[0].new}]" in shown
    assert "4 texts: 3 found, 0 not found, 1 skipped" in shown


def test_a_run_goes_on_after_its_last_whole_record(text, table, tmp_path, capsys):
    command = [*text, "--input", table, "--output", tmp_path / "out"]
    explain(*command, "--limit", 2)
    with (tmp_path / "out" / "explanations.jsonl").open("a") as file:
        file.write('{"format": 1, "id": "c", "te')
    capsys.readouterr()
    explain("text", "--config", tmp_path / "out" / "config.yaml", "--limit", 4, "--batch_size", 1)
    assert [record["id"] for record in records(tmp_path / "out")] == ["007", "b", "c", "d"]
    assert "#007" not in capsys.readouterr().out
    assert "another --margin" in refusal(capsys, explain, *command, "--margin", 0.2)
    assert "another --labels" in refusal(capsys, explain, *command, "--labels", "no", "yes")
    tiny.write_csv(table, ROWS[::-1], header=("id", "text", "label"))
    assert "another --input" in refusal(capsys, explain, *command)
    assert len(records(tmp_path / "out")) == 4


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--only", "mistakes", "--target_from_label"], [("c", "found")]),
        (["--only", "correct", "--target", "POSITIVE"], [("007", "skipped"), ("d", "found")]),
    ],
)
def test_rows_and_targets_can_be_chosen(text, table, tmp_path, flags, expected):
    explain(*text, "--input", table, "--output", tmp_path / "out", *flags)
    assert [(record["id"], record["status"]) for record in records(tmp_path / "out")] == expected


def test_texts_stay_as_typed_in_records_and_in_the_terminal(text, tmp_path, capsys):
    typed = ["null", "007", "[1, 2]", "a: b", "<b>good</b> [bold]film[/bold] :smile:", "good\x1b[2J"]
    explain(*text, *(f"--text={one}" for one in typed), "--output", tmp_path / "out")
    explain("text", "--config", tmp_path / "out" / "config.yaml", "--output", tmp_path / "again")
    assert (
        [one["text"] for one in records(tmp_path / "out")]
        == [one["text"] for one in records(tmp_path / "again")]
        == typed
    )
    shown = capsys.readouterr().out
    assert typed[4] in shown
    assert "\x1b" not in shown


def test_a_flag_overrides_its_preset(text, tmp_path):
    explain(*text, "--text", "good", "--topk", 7, "--preset", "specific", "--output", tmp_path)
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert (config["topk"], config["screen"], config["cost"]) == (7, False, "probability")


def test_null_turns_patience_off(text, tmp_path):
    explain(*text, "--text", "good", "--patience", "null", "--output", tmp_path)
    explain("text", "--config", tmp_path / "config.yaml", "--output", tmp_path / "again")
    assert yaml.safe_load((tmp_path / "again" / "config.yaml").read_text())["patience"] is None


def test_specific_says_when_it_has_no_fine_tuned_mask_model(load, encoder, monkeypatch, caplog):
    monkeypatch.setattr("explainers.text.settings.DEFAULT_MASK_MODEL", encoder)
    load(preset="specific", mask_model=None)
    assert "uses a pretrained one" in caplog.text


def test_a_five_class_roberta_folder_works_with_labels_and_a_target(text, tmp_path):
    tokenizer = tiny.byte_level_tokenizer(tmp_path)
    model = tiny.random_classifier("roberta", tokenizer, classes=5)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    original = "the film is good and the cast is dull"

    def answer(text):
        return model(**tokenizer(text, return_tensors="pt")).logits[0].softmax(dim=0)

    target = answer(original).argsort(descending=True)[2].item()
    flags = ["--labels", 1, 2, 3, 4, 5, "--target", target + 1, "--output", tmp_path / "out", "--early_stop", 200]
    flags += ["--grammar", "false"]  # A random model's answer turns on "the" as much as on "good".
    explain(*text, "--classifier", tmp_path, "--text", original, "--margin", 0.15, *flags)
    (record,) = records(tmp_path / "out")
    assert model.config.id2label[0] == "LABEL_0"
    assert (record["status"], record["target"], list(record["probabilities"])) == ("found", str(target + 1), [*"12345"])
    for found in record["counterfactuals"]:
        assert answer(found["text"]).argmax() == target
        assert answer(found["text"])[target] >= 1 / 5 + 0.15


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--input", "absent.csv"], "absent.csv does not exist"),
        ([], "Give either --text"),
        (["--text", "a", "--classifier", "absent.ckpt"], "no checkpoint absent.ckpt"),
        (["--text", "a", "--classifier", ROOT / "Makefile"], "is not a checkpoint"),
        (["--text", "a", "--target", "neutral"], 'no class "neutral" (the classes are: negative, positive)'),
        (["--text", "a", "--margin", 0.5], "keep it below 0.5"),
        (["--text", "a", "--topk", 0], "--topk must be"),
        (["--text", "a", "--alpha", ".nan"], "--alpha must be"),
        (["--text", "a", "--labels", "x"], "has 2 classes"),
        (["--text", "a", "--keep", "("], "not a regular expression"),
        (["--text", "a", "--target_from_label"], "need labels"),
        (["--text", "a", "--max_length", 5000], "--max_length must be"),
        (["--text", "a", "--preset", "best"], "best"),
    ],
)
def test_a_mistake_exits_with_its_cause_and_writes_nothing(text, tmp_path, capsys, flags, cause):
    assert cause in refusal(capsys, explain, *text, *flags, "--output", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_model_of_the_wrong_kind_is_refused(text, encoder, checkpoint, tmp_path, capsys):
    command = [*text, "--text", "good", "--classifier"]
    assert "is not a classifier" in refusal(capsys, explain, *command, encoder)
    other = torch.load(checkpoint)
    other["counterfoil"]["kind"] = "vae"
    torch.save(other, tmp_path / "vae.ckpt")
    assert "of the kind vae" in refusal(capsys, explain, *command, tmp_path / "vae.ckpt")


def test_a_folder_without_tokenizer_files_asks_for_the_tokenizer(text, encoder, tmp_path, capsys):
    tiny.random_classifier("distilbert", tiny.wordpiece_tokenizer()).save_pretrained(tmp_path)
    command = [*text, "--text", "good", "--classifier", tmp_path]
    assert "--tokenizer" in refusal(capsys, explain, *command)
    explain(*command, "--tokenizer", encoder)
    assert "1 text:" in capsys.readouterr().out


def test_a_model_in_memory_is_left_as_it_was(load):
    tokenizer = tiny.wordpiece_tokenizer()
    model = tiny.random_classifier("bert", tokenizer).train()
    assert load(model, tokenizer=tokenizer, margin=0).explain("good film, dull story, lovely music").status == "found"
    assert model.training
    assert all(weights.requires_grad for weights in model.parameters())


@pytest.mark.parametrize("subcommand", ["text", "image", "evaluate", "report", "export", "fetch", "tune"])
@pytest.mark.parametrize(("flag", "status"), [("--help", 0), ("--tpok=3", 2)])
def test_help_and_a_mistyped_flag_do_not_even_import_torch(subcommand, flag, status):
    command = [sys.executable, "-X", "importtime", ROOT / "explain.py", subcommand, flag]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status
    assert " torch\n" not in done.stderr


def test_the_explainers_import_without_the_libraries_that_only_commands_need():
    blocked = "import sys; sys.modules.update(dict.fromkeys('datasets jsonargparse shap optuna rapidfuzz'.split()))"
    code = f"{blocked}; from explainers import CVC, TIGTEC; import lightning_modules.gan"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_the_default_models_flip_a_sentence():
    explanation = TIGTEC.load().explain("I love this movie")
    assert (explanation.prediction, explanation.target) == ("POSITIVE", "NEGATIVE")
    assert [edit.old for edit in explanation.counterfactuals[0].edits] == ["love"]


def test_an_ascii_terminal_gets_escapes(text, monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(shown := io.BytesIO(), encoding="ascii"))
    explain(*text, "--text", "a good café")
    assert rb"caf\xe9" in shown.getvalue()


def test_a_second_run_is_kept_out_of_a_folder_in_use(text, tmp_path, capsys):
    with locked(tmp_path, ""):
        assert "Another run is using" in refusal(capsys, explain, *text, "--text", "good", "--output", tmp_path)
