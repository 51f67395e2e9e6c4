import errno
import os
from pathlib import Path

import pytest

from tests.commands import explain, fit, refusal, train


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """A folder in which no other can be made."""

    def mkdir(path, *arguments, real=os.mkdir, **named):
        if Path(path).is_relative_to(tmp_path):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), os.fspath(path))
        real(path, *arguments, **named)

    monkeypatch.setattr(os, "mkdir", mkdir)
    return tmp_path


def test_training_names_the_path(disk, capsys):
    assert f"{disk / 'run'} is on a read-only disk" in refusal(capsys, fit, "vae", "digits", disk / "run")


def test_explaining_names_the_path(text, disk, capsys):
    message = refusal(capsys, explain, *text, "--text", "good", "--output", disk / "out")
    assert f"{disk / 'out'} is on a read-only disk" in message


def test_a_word_cache_on_it_stops_no_run(load, tigtec, disk, monkeypatch):
    expected = tigtec.explain("a good film")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(disk / "assets"))
    found = load().explain("a good film").counterfactuals
    assert [result.text for result in found] == [result.text for result in expected.counterfactuals]


def test_a_run_on_it_can_be_tested_without_writing_events(tmp_path, monkeypatch, capsys):
    best = fit("vae", "digits", tmp_path, "--trainer.max_epochs", 1)
    files, access = set(tmp_path.rglob("*")), os.access
    monkeypatch.setattr(os, "access", lambda path, mode, **named: path != tmp_path and access(path, mode, **named))
    capsys.readouterr()
    train("test", "--ckpt_path", best, "--data.source", "digits", "--trainer.default_root_dir", tmp_path)
    assert "Test metric" in capsys.readouterr().out and set(tmp_path.rglob("*")) == files
