"""What users stored with the release opens whole, and goes on as it would have."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from explainers import load_results
from tests.commands import explain, records, refusal, train

EXACT = ["text_classifier", "mask_lm", "conditional_mask_lm", "image_classifier"]
NOISY = ["vae", "c2c_vae", "gan"]
RESULTS = ["text", "specific", "text_black_box", "image", "image_black_box"]


def assert_holds(now, then, where="record"):
    """Everything that the release wrote is there, within rounding. Fields may have been added."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where} lacks {key}"
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{number}]")
    else:
        assert now == (pytest.approx(then, abs=1e-3) if isinstance(then, float) else then), where


def assert_finished_as_the_release_did(name):
    assert_holds(records(f"results/{name}"), records(f"finished/{name}"))
    for then in Path("finished", name).glob("images/*.png"):
        now = Path("results", name, "images", then.name)
        assert np.abs(np.asarray(Image.open(now), int) - np.asarray(Image.open(then), int)).max() <= 1, then


def assert_tests_as_the_release_did(folder, checkpoint, tolerance, capsys):
    def figures(printed):
        return {name: float(value) for name, value in re.findall(r"(test/\w+)\W+([\d.e-]+)", printed)}

    capsys.readouterr()
    train("test", "--config", f"{folder}/config.yaml", "--ckpt_path", checkpoint)
    now, then = figures(capsys.readouterr().out), figures(Path(folder, "test.txt").read_text())
    assert then
    assert {name: now.get(name) for name in then} == pytest.approx(then, rel=tolerance)


@pytest.mark.parametrize("kind", EXACT + NOISY)
def test_a_checkpoint_scores_as_it_did(stored, kind, capsys):
    assert_tests_as_the_release_did(f"runs/{kind}", "best", 1e-4 if kind in EXACT else 0.3, capsys)


@pytest.mark.parametrize("kind", ["text_classifier", "image_classifier"])
@pytest.mark.parametrize("by", ["its command", "its config"])
def test_a_stopped_training_run_ends_as_it_would_have(stored, kind, by, capsys):
    train(*(stored["stopped"][kind] if by == "its command" else ["fit", "--config", f"stopped/{kind}/config.yaml"]))
    assert "Resuming from" in capsys.readouterr().err
    assert_tests_as_the_release_did(f"stopped/{kind}", "last", 2e-3, capsys)


def test_every_shipped_config_is_understood_and_still_shipped(stored, capsys):
    paths = sorted(Path("configs").rglob("*.yaml"))
    assert len(paths) == 19
    for path in paths:
        assert (Path(__file__).parents[2] / path).exists()
        config = yaml.safe_load(path.read_text())
        with pytest.raises(SystemExit) as stop:
            if "trainer" in config:
                vae = ["--model.vae", "vae.ckpt"] * (path.stem == "c2c_vae")
                train("fit", "--config", path, "--data.source", "texts.csv", *vae, "--print_config")
            else:
                explain("tune" if "trials" in config else "text", "--config", path, "--output=out", "--print_config")
        assert stop.value.code == 0, capsys.readouterr().err


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize("by", ["its command", "its config"])
def test_an_interrupted_results_folder_ends_as_it_would_have(stored, name, by):
    journal, command = Path("results", name, "explanations.jsonl"), stored["results"][name]
    begun = journal.read_bytes()
    assert len(records(journal.parent)) == 2 < len(records(f"finished/{name}"))
    if by == "its config":
        command = [command[0], "--config", journal.parent / "config.yaml"]
    explain(*command, "--precision", 32, "--output", journal.parent)  # Only float32 is the same on every device.
    assert journal.read_bytes().startswith(begun)
    assert_finished_as_the_release_did(name)


@pytest.mark.parametrize("fast", [False, True])
def test_an_interrupted_image_folder_is_finished_with_or_without_fast_bfloat16(stored, fast, monkeypatch):
    def outcomes(folder):
        return [(record["id"], record["status"], record["target"]) for record in records(folder)]

    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: fast)
    begun = records("results/image")
    explain(*stored["results"]["image"], "--output", "results/image")
    assert records("results/image")[: len(begun)] == begun
    assert outcomes("results/image") == outcomes("finished/image")


@pytest.mark.parametrize("name", ["text", "image"])
@pytest.mark.parametrize("state", ["results", "finished"])
def test_a_results_folder_is_loaded_reported_and_exported(stored, state, name):
    def table(path):
        def value(cell):
            return float(cell) if re.fullmatch(r"\d\.\d+(e-\d+)?", cell) else cell

        rows = csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines())
        return [{column: value(cell) for column, cell in row.items()} for row in rows]

    folder = Path(state, name)
    ids = [record["id"] for record in records(folder)]
    assert [one.id for one in load_results(folder)] == ids
    explain("report", folder)
    assert records(folder)[1]["text" if name == "text" else "id"] in (folder / "report.html").read_text()
    explain("export", folder, "--to", folder / "now.csv")
    then = [row for row in table(f"finished/{name}/export.csv") if row["id"] in ids]
    assert then
    assert_holds(table(folder / "now.csv"), then)


def test_the_control_with_other_weights_is_noticed(stored, capsys):
    path = Path("runs/image_classifier/checkpoints/best.ckpt")
    checkpoint = torch.load(path, weights_only=True)
    next(iter(checkpoint["state_dict"].values())).mul_(1.1)
    torch.save(checkpoint, path)
    with pytest.raises(AssertionError):
        assert_tests_as_the_release_did("runs/image_classifier", "best", 1e-4, capsys)
    assert "--classifier" in refusal(capsys, explain, *stored["results"]["image"], "--output", "results/image")


@pytest.mark.parametrize(("name", "flag", "value"), [("text", "topk", 2), ("image", "seed", 1)])
def test_the_control_with_another_search_is_noticed(stored, name, flag, value):
    path = Path("results", name, "run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {flag: value}))
    explain(*stored["results"][name], f"--{flag}", value, "--precision", 32, "--output", path.parent)
    with pytest.raises(AssertionError):
        assert_finished_as_the_release_did(name)
