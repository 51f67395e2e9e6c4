"""Every kind of input and every audit goes through every step. A kind is a line of KINDS, and a step is a function."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from benchmarks.faults import same
from explainers import UserError, load_results, save_results, to_frame
from explainers.core.engine import Engine
from explainers.runs.kind import Kind
from tests import tiny
from tests.cluster.processes import FORKS, launch, succeed
from tests.commands import explain, records
from tests.runs.hub import hub
from tests.runs.kinds import CLASSES, IDS, KINDS, LABELS, ROWS


@pytest.fixture(scope="session")
def models(encoder, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("dinov2", "gpt2")}
    torch.manual_seed(0)
    small = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.Dinov2Model(transformers.Dinov2Config(**small, image_size=28)).save_pretrained(folders["dinov2"])
    tokenizer = tiny.byte_level_tokenizer(folders["gpt2"])
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_positions=64, **small)
    transformers.GPT2LMHeadModel(config).save_pretrained(folders["gpt2"])
    tokenizer.save_pretrained(folders["gpt2"])
    return folders | {"encoder": encoder}


class Run:
    """One kind's inputs, and the folder of its undisturbed run."""

    def __init__(self, kind, folder, models):
        self.kind, self.folder, self.models, self.out = kind, folder, models, folder / "out"
        self.input_flags, self.inputs = kind.write_inputs(folder)
        self.judge = f"tests.runs.kinds:{kind.judge.__name__}"
        explain(*self.command(), "--output", self.out)
        self.records = records(self.out)

    def command(self, models=None):
        words = self.kind.command.format(**models or self.models).split()
        return [*words, "--classifier", f"tests.runs.kinds:{self.kind.classifier.__name__}", *self.input_flags]

    def evaluate(self, folder, *flags):
        explain("evaluate", folder, *self.kind.evaluating.format(**self.models).split(), *flags)
        return json.loads((folder / "metrics.json").read_text())

    def in_python(self):
        return self.kind.load(self.folder, self.models)


@pytest.fixture(scope="module", params=KINDS)
def run(request, models, tmp_path_factory):
    return Run(KINDS[request.param], tmp_path_factory.mktemp("kind"), models)


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.out, tmp_path / "copy")


def test_a_run_finds_what_the_classifier_itself_confirms(run):
    explanations = load_results(run.out)
    assert [explanation.prediction for explanation in explanations] == [each["label"] for each in run.records]
    assert len(explanations) == ROWS
    pairs = [(explanation, found) for explanation in explanations for found in explanation.counterfactuals]
    assert pairs
    for explanation, found in pairs:
        value = getattr(found, explanation.noun)
        batch = {"text": list, "image": np.stack, "row": pd.DataFrame}[explanation.noun]([value])
        (answer,) = run.kind.classifier(batch)
        assert max(answer, key=answer.get) == explanation.class_of(found) != explanation.prediction


def test_a_killed_run_goes_on(run, tmp_path):
    command = [*run.command(), "--batch_size", 1, "--output", tmp_path]
    (killed,) = launch("explain", *command, KILL_AT=tmp_path / "explanations.jsonl")
    assert (killed.status, 2 <= len(records(tmp_path)) < ROWS) == (-signal.SIGKILL, True)
    explain(*command)
    assert same(records(tmp_path), run.records)


@pytest.mark.parametrize("deleted", [0, 3])
def test_a_deleted_line_is_explained_again_although_ids_repeat(run, copy, deleted):
    assert len({record["id"].rpartition("/")[2] for record in run.records}) < ROWS
    lines = (copy / "explanations.jsonl").read_bytes().splitlines(keepends=True)
    (copy / "explanations.jsonl").write_bytes(b"".join(lines[:deleted] + lines[deleted + 1 :]))
    explain(*run.command(), "--output", copy)
    assert same(records(copy), run.records)


def test_precedents_find_each_input_among_the_training_rows(run, copy):
    models = ["--embedder", run.models["encoder"], "--feature_model", run.models["dinov2"]]
    explain("precedents", copy, "--train_data", run.input_flags[1], *models)
    stored = [json.loads(line) for line in (copy / "precedents.jsonl").read_text().splitlines()]
    for line, record in zip(stored, run.records, strict=True):
        assert {"id": record["id"], "label": record["label"]} in line["in_training"]
        assert {row["label"] for row in line["predicted"]["rows"]} == {record["prediction"]}
    assert "does not prove one" in (copy / "report.html").read_text()


def test_two_processes_give_the_records_of_one(run, tmp_path):
    succeed("explain", *run.command(), "--devices", 2, "--output", tmp_path, size=2)
    assert same(records(tmp_path), run.records)


def test_two_workers_give_the_records_of_one(run, tmp_path, monkeypatch):
    monkeypatch.setattr("multiprocessing.get_context", lambda _: FORKS)  # It saves importing the libraries again.
    explain(*run.command(), "--workers", 2, "--output", tmp_path)
    assert same(records(tmp_path), run.records)


def test_four_threads_take_turns_and_get_the_results_of_one(run, monkeypatch):
    from tests.runs import kinds

    explain_many, inside, answers = run.in_python(), [], kinds.answers

    def alone(*arguments):
        inside.append(None)
        torch.ones(300, 300).matmul(torch.ones(300, 300))  # It lets another thread run.
        assert len(inside) == 1
        inside.pop()
        return answers(*arguments)

    monkeypatch.setattr(kinds, "answers", alone)
    with ThreadPoolExecutor(4) as pool:
        frames = list(pool.map(lambda _: to_frame(explain_many(run.inputs), failures=True), range(4)))
    expected = to_frame(explain_many(run.inputs), failures=True)
    assert "found" in set(expected["status"])
    for frame in frames:
        pd.testing.assert_frame_equal(frame, expected, atol=1e-4)


def test_a_run_on_one_label_is_judged_and_compared_by_a_model_of_all(run, tmp_path):
    explain(*run.command(), "--focus", "middle", "--output", tmp_path / "out")
    found = [record for record in records(tmp_path / "out") if record["counterfactuals"]]
    assert {name for record in found for name in record["probabilities"]} == {"not middle", "middle"}
    assert run.evaluate(tmp_path / "out", "--judge", run.judge)["transfer_inputs"] == len(found)
    explain("compare", tmp_path / "out", "--classifier", run.judge, "--output", tmp_path / "compared")
    assert json.loads((tmp_path / "compared" / "comparison.json").read_text())["originals"]["changed"] == 0


def test_a_judge_gives_transfer_with_an_interval(run, copy, capsys):
    metrics = run.evaluate(copy, "--judge", run.judge)
    answers = [json.loads(line) for line in (copy / "judge.jsonl").read_text().splitlines()]
    found = [explanation for explanation in load_results(copy) if explanation.counterfactuals]
    shares = [
        np.mean(np.equal(answer["counterfactuals"], list(map(explanation.class_of, explanation.counterfactuals))))
        for answer, explanation in zip(answers, found, strict=True)
    ]
    assert metrics.get("all", metrics)["transfer"] == pytest.approx(np.mean(shares))
    low, high = metrics["intervals"].get("all", metrics["intervals"])["transfer"]
    assert low <= np.mean(shares) <= high
    assert "is the explained classifier" not in capsys.readouterr().err
    run.evaluate(copy, "--judge", run.command()[run.command().index("--classifier") + 1])
    assert "is the explained classifier" in capsys.readouterr().err


def test_the_report_is_rebuilt_as_it_was(run, copy):
    (copy / "report.html").unlink()
    explain("report", copy)
    assert (copy / "report.html").read_text() == (run.out / "report.html").read_text()
    assert ("flip when it should not" in (copy / "report.html").read_text()) == run.kind.command.startswith("audit")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_each_export_has_the_rows_and_columns_of_to_frame(run, tmp_path, suffix):
    explain("export", run.out, "--failures", "--to", path := tmp_path / f"table.{suffix}")
    read = {"csv": pd.read_csv, "xlsx": lambda file: pd.read_excel(file, engine="calamine"), "parquet": pd.read_parquet}
    table, frame = read[suffix](path), to_frame(load_results(run.out), failures=True)
    assert list(table.columns) == list(frame.columns)
    assert len(frame) == sum(max(1, len(record["counterfactuals"])) for record in run.records)
    shared = ["id", "prediction", "target", "status", "probability"]
    pd.testing.assert_frame_equal(table[shared], frame[shared], check_dtype=False)


def test_compare_with_the_same_model_still_flips_every_pair(run, tmp_path):
    same_model = run.command()[run.command().index("--classifier") + 1]
    explain("compare", run.out, "--classifier", same_model, "--output", tmp_path)
    figures = json.loads((tmp_path / "comparison.json").read_text())
    pairs = sum(len(record["counterfactuals"]) for record in run.records)
    assert (figures["pairs"], figures["still_flipped"], figures["originals"]["changed"]) == (pairs, pairs, 0)
    assert (tmp_path / "report.html").exists()


def test_loaded_results_are_saved_as_they_were(run, tmp_path):
    save_results(load_results(run.out), tmp_path / "saved")
    assert records(tmp_path / "saved") == run.records
    assert (tmp_path / "saved" / "audit.json").exists() == run.kind.command.startswith("audit")


def test_a_program_gives_its_own_ids_and_labels(run):
    explain_many, labels = run.in_python(), pd.Series([*LABELS[:-1], None], dtype="string")
    explanations = list(explain_many(run.inputs, ids=pd.Index(IDS), labels=labels))
    assert [(each.id, each.label) for each in explanations] == list(zip(IDS, [*LABELS[:-1], None], strict=True))
    assert [each.id for each in explain_many(run.inputs, ids=np.arange(ROWS) * 10)][:2] == ["0", "10"]
    assert {*to_frame(explanations)["id"]} <= {*IDS}
    with pytest.raises(UserError, match=f"{ROWS} .* and 2 ids"):
        explain_many(run.inputs, ids=[1, 2])
    with pytest.raises(UserError, match="differ in number"):
        list(explain_many(run.inputs, labels=iter(CLASSES)))


def test_fetch_downloads_just_what_an_offline_run_needs(run, tmp_path, monkeypatch):
    names = {name: f"tiny/{name}" for name in run.models}
    evaluating = {"text": ["--language_model", "tiny/gpt2"], "image": ["--perceptual_model", "null"]}
    with hub(run.models, tmp_path / "cache", monkeypatch) as asked:
        explain("fetch", *run.command(names), *evaluating.get(run.command()[0], []))
    assert asked == run.kind.fetched
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    explain(*run.command(names), "--output", tmp_path / "out")
    assert same(records(tmp_path / "out"), run.records)


def test_to_frame_refuses_a_mixture_and_takes_nothing(run):
    explanations = load_results(run.out)
    assert len(to_frame(explanations[:0])) == len(to_frame(replace(explanations[0], counterfactuals=()))) == 0
    with pytest.raises(UserError, match="no explanation"):
        to_frame([*explanations, "a text"])


@pytest.mark.parametrize(("base", "missing"), [(Kind, "compared_model, epoch_explainer, files_of"), (Engine, "search")])
def test_a_kind_that_lacks_a_method_fails_at_import(base, missing):
    with pytest.raises(TypeError, match=f"Sounds must define {missing}"):
        type("Sounds", (base,), {})
