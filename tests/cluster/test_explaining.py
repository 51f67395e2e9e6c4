import json
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.faults import same
from datamodules.files.spool import Spool
from explainers import CVC, UserError
from explainers.runs.journal import Journal
from explainers.runs.processes import _build_fabric
from tests import tiny
from tests.cluster import faulty
from tests.cluster.processes import fake_scontrol, launch, srun, succeed, torchrun
from tests.commands import ROOT, explain, records, refusal

TEXTS = [f"{text} row{number}" for number, (text, _) in enumerate(tiny.reviews(17, seed=2))]
TEXTS[13] += " fault"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return tiny.write_csv(tmp_path_factory.mktemp("rows") / "rows.csv", [[text] for text in TEXTS], ["text"])


@pytest.fixture(scope="module")
def command(text, table):
    return [*text, "--classifier", "tests.cluster.faulty:predict", "--input", table, "--batch_size", 1, "--topk", 30]


@pytest.fixture(scope="module")
def undisturbed(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    explain(*command, "--output", folder)
    return records(folder)


def test_one_two_and_three_processes_give_the_same_texts(text, table, tmp_path):
    explain(*text, "--input", table, "--output", tmp_path / "1")
    succeed("explain", *text, "--input", table, "--output", tmp_path / "2", "--num_nodes", 2, size=2, nodes=2)
    shown = succeed(
        "explain", *text, "--input", table, "--output", tmp_path / "3", "--devices", 3, size=3, launcher=srun
    )
    assert [record["text"] for record in records(tmp_path / "3")] == TEXTS
    assert all(same(records(tmp_path / "1"), records(tmp_path / size)) for size in "23")
    assert "17 texts:" in shown
    assert not (tmp_path / "3" / "parts").exists()


def test_one_two_and_three_processes_give_the_same_images_and_metrics(digit_models, tmp_path):
    models = ["--classifier", digit_models["cnn"], "--c2c_vae", digit_models["c2c_vae"]]
    for size in (1, 2, 3):
        flags = ["--input", "digits", "--only", "correct", "--sample", 20, "--output", tmp_path / str(size)]
        succeed("explain", "image", *models, *flags, "--devices", size, size=size)
        assert same(records(tmp_path / "1"), records(tmp_path / str(size)))
        for path in (tmp_path / "1" / "images").iterdir():
            one, other = (np.asarray(Image.open(tmp_path / str(n) / "images" / path.name), int) for n in (1, size))
            assert np.abs(one - other).max() <= 1
    metrics = []
    for size in (1, 2):
        succeed("explain", "evaluate", tmp_path / "3", "--judge", digit_models["mlp"], "--devices", size, size=size)
        metrics.append(json.loads((tmp_path / "3" / "metrics.json").read_text()))
    assert same(*metrics)
    assert metrics[0]["inputs"] == 20


def test_the_command_starts_its_own_processes(digit_models, tmp_path):
    flags = ["--classifier", digit_models["cnn"], "--c2c_vae", digit_models["c2c_vae"], "--input", "digits"]
    flags += ["--limit", "3", "--devices", "2", "--accelerator", "cpu", "--output", tmp_path]
    subprocess.run([sys.executable, ROOT / "explain.py", "image", *flags], check=True, capture_output=True)
    assert [record["status"] for record in records(tmp_path)] == ["found"] * 3


@pytest.mark.parametrize(
    ("fault", "before", "after", "status"),
    [("SIGKILL", 1, 2, -signal.SIGKILL), ("SIGKILL", 3, 1, None), ("raise", 2, 3, 2), ("SIGUSR1", 2, 1, 138)],
)
def test_a_run_goes_on_with_other_processes_and_computes_no_row_again(
    command, undisturbed, tmp_path, fault, before, after, status
):
    path, requeued = fake_scontrol(tmp_path)
    run = ["explain", *command, "--output", tmp_path / "out", "--devices"]
    first = launch(*run, before, size=before, launcher=srun, FAULT=fault, PATH=path)[0]
    assert first.status == status or (status is None and first.status != 0)
    assert requeued.exists() == (fault == "SIGUSR1")
    finished = {record["text"] for record in Journal(tmp_path / "out").records(dict)}
    assert 10 <= len(finished) < len(TEXTS)
    succeed(*run, after, size=after, ASKED=tmp_path / "asked")
    assert same(records(tmp_path / "out"), undisturbed)
    asked = {*(tmp_path / "asked").read_text().splitlines()}
    assert {*TEXTS} - finished <= asked
    assert not asked & finished - {*TEXTS[:8]}  # By its answers on those, the black box is recognised.


def test_a_full_disk_is_named_and_its_torn_line_is_dropped(command, undisturbed, tmp_path):
    (ended,) = launch("explain", *command, "--output", tmp_path, file_limit=5000)
    assert (ended.status, "disk is full" in ended.output, "Traceback" in ended.output) == (2, True, False)
    assert 0 < len(records(tmp_path)) < len(TEXTS)
    explain(*command, "--output", tmp_path)
    assert same(records(tmp_path), undisturbed)


def test_parts_are_merged_once_in_order_and_wait_behind_a_gap(tmp_path):
    journal = Journal(tmp_path)
    journal.parts_folder.mkdir()
    journal.path.write_text('"a"\n"b')  # killed while merging
    (journal.parts_folder / "x.part").write_text('0\t"a"\n2\t"c"\n4\t"e"\n6\t"g')
    (journal.parts_folder / "y.part").write_text('1\t"b"\n2\t"c"\n')
    assert list(journal.records(str)) == [*"abce"]
    journal.merge_parts()
    assert (journal.path.read_text(), list(journal.records(str))) == ('"a"\n"b"\n"c"\n', [*"abce"])


def test_a_surviving_process_of_another_run_keeps_a_new_one_out(tmp_path):
    with Journal(tmp_path).writing(alone=False), pytest.raises(UserError, match="Another run is using"):
        Journal(tmp_path).merge_parts()


def test_a_process_that_finishes_early_waits_for_months():
    assert _build_fabric(2, 1).strategy._timeout.days > 100


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--devices", 2], "--output"),
        (["--devices", 0], "--devices must be"),
        (["--workers", 0], "--workers must be"),
        (["--num_nodes", 2], "srun or torchrun"),
    ],
)
def test_a_launch_that_cannot_work_is_refused(command, capsys, monkeypatch, flags, cause):
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    assert cause in refusal(capsys, explain, *command, *flags)


def test_batches_halve_until_they_fit_the_memory(load, digit_models, caplog):
    def cramped(function, most):
        def call(batch):
            if len(batch) > most:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return function(batch)

        return call

    def brightness(images):
        return np.eye(10)[(images.mean(axis=(1, 2, 3)) * 60).astype(int) % 10]

    images = np.random.default_rng(0).random((3, 1, 8, 8), dtype=np.float32)
    roomy, tight = (CVC.load(cramped(brightness, most), digit_models["c2c_vae"]) for most in (10**6, 20))
    assert [one.status for one in tight.explain_many(images)] == [one.status for one in roomy.explain_many(images)]
    assert load(cramped(faulty.predict, 20)).explain(TEXTS[0]) == load(faulty.predict).explain(TEXTS[0])
    assert "1/16 of their size" in caplog.text
    with pytest.raises(UserError, match="even for one input"):
        load(lambda texts: cramped(faulty.predict, 0 if "row" in texts[0] else 2)(texts)).explain(TEXTS[0])


def test_a_transformers_batches_halve_too(load):
    tigtec = load()
    expected = tigtec.explain(TEXTS[1])

    def refuse_large(_module, _arguments, inputs):
        if inputs["input_ids"].numel() > 30:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    tigtec._engine.parts.classifier.model.register_forward_pre_hook(refuse_large, with_kwargs=True)
    assert same(json.loads(tigtec.explain(TEXTS[1]).to_json()), json.loads(expected.to_json()))
    assert tigtec._engine.hardware.token_budget <= 32


def test_a_spool_reads_like_the_list_that_it_keeps_on_disk():
    rows = [[str(number), "é" * 500] for number in range(3000)]
    spool = Spool(rows)
    assert spool._file._rolled
    assert (list(spool), spool[-1], spool[5:8]) == (rows, rows[-1], rows[5:8])


def test_fetch_loads_every_remote_model_and_leaves_local_ones(checkpoint, encoder, capsys):
    explain("fetch", "--classifier", checkpoint, "--mask_model", encoder, "--language_model", "null")
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines() if "Fetching" in line] == ["--embedder"]


@pytest.mark.parametrize(("size", "launcher", "devices"), [(1, torchrun, 1), (2, srun, 2), (2, torchrun, 1)])
def test_workers_give_the_records_of_one_process(command, undisturbed, tmp_path, size, launcher, devices):
    """In the last case the launcher starts the workers."""
    flags = ["--output", tmp_path, "--devices", devices, "--workers", 2]
    assert f"{2 * devices} processes share" in succeed("explain", *command, *flags, size=size, launcher=launcher)
    assert same(records(tmp_path), undisturbed)


@pytest.mark.parametrize(("fault", "status"), [("SIGKILL", 2), ("SIGUSR1", 138)])
def test_a_run_goes_on_after_a_worker_was_stopped(command, undisturbed, tmp_path, fault, status):
    (ended,) = launch("explain", *command, "--output", tmp_path, "--workers", 2, FAULT=fault)
    assert (ended.status, "Process 1 ended early" in ended.output) == (status, fault == "SIGKILL")
    assert "Traceback" not in ended.output and 10 <= len(list(Journal(tmp_path).records(dict))) < len(TEXTS)
    explain(*command, "--output", tmp_path)
    assert same(records(tmp_path), undisturbed)


def test_workers_give_the_metrics_of_one_process(digit_models, tmp_path):
    models = ["--classifier", digit_models["cnn"], "--c2c_vae", digit_models["c2c_vae"]]
    explain("image", *models, "--input", "digits", "--limit", 20, "--output", tmp_path)
    metrics = []
    for workers in (1, 2):
        explain("evaluate", tmp_path, "--judge", digit_models["mlp"], "--workers", workers)
        metrics.append(json.loads((tmp_path / "metrics.json").read_text()))
    assert same(*metrics) and metrics[1]["transfer_inputs"] > 16
