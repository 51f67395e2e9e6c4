"""A released flag is accepted by its command, whether or not `--help` shows it. The make scripts wrote the listings."""

import argparse
import json
import re
from pathlib import Path

import pytest

from tests import commands

HERE = Path(__file__).parent
FLAGS = {release: json.loads((HERE / release / "flags.json").read_text()) for release in ("840e0c3", "923a6c4")}
UNKNOWN = "--no_such_flag"


@pytest.fixture(autouse=True)
def whole_flags_only(tmp_path, monkeypatch):
    """No parser takes abbreviations, so that a lost flag cannot pass as the start of another."""
    never = property(lambda _: False, lambda *_: None)
    monkeypatch.setattr(argparse.ArgumentParser, "allow_abbrev", never, raising=False)
    monkeypatch.chdir(tmp_path)
    Path("empty.yaml").write_text("{}\n")


def status_of(command):
    name, *arguments = command.split()
    with pytest.raises(SystemExit) as stop:
        getattr(commands, name)(*arguments)
    return stop.value.code


def refused_flags(command, typed, capsys):
    """Those of the typed flags, each with its values, that the command does not accept.

    An unknown flag goes first, so that the command never starts its work. It must be the parser's only complaint.
    """

    def accepts(flags):
        capsys.readouterr()
        status = status_of(f"{command} {UNKNOWN} {flags}")
        return status == 2 and re.search(rf"(?im)unrecognized arguments: {UNKNOWN}$", capsys.readouterr().err)

    if accepts(typed):
        return []
    return [flag for flag in re.split(r" (?=-)", typed) if not accepts(flag)] or [typed]


@pytest.mark.parametrize(("release", "command"), [(release, name) for release in FLAGS for name in FLAGS[release]])
def test_a_command_accepts_its_released_flags_and_choices(release, command, capsys):
    assert refused_flags(command, FLAGS[release][command], capsys) == []


@pytest.mark.parametrize("command", dict.fromkeys(name for listing in FLAGS.values() for name in listing))
def test_a_command_still_has_a_help_page(command, capsys):
    asking, is_of_a_class = re.subn(r"--(model|data) ", r"--\1.help ", command)
    assert status_of(asking if is_of_a_class else f"{command} --help") == 0
    assert "--" in capsys.readouterr().out


def test_every_flag_and_choice_in_the_first_releases_listing_is_typed():
    listing = json.loads((HERE / "840e0c3" / "surface.json").read_text())["flags"]
    typed_elsewhere = {"--help", "--model.help", "--data.help", "--model", "--data"}
    for page, (command, typed) in zip(listing, FLAGS["840e0c3"].items(), strict=True):
        assert set(listing[page].split()) - typed_elsewhere <= set(typed.split()), command


@pytest.mark.parametrize(
    ("command", "kept", "lost"),
    [
        ("explain export out", "--to x --failures", "--gone"),
        ("explain export out", "--to x", "--fail"),
        ("explain export out", "--to x", "--failures true"),
        ("explain table", "--count 1", "--guides 0.5"),
        ("explain play image", "--distance ssim", "--distance gone"),
        ("explain audit --columns x", "--fail_above 0.5", "--checks gender"),
        ("train fit --model TableClassifier", "--model.dropout 0.5", "--model.gone 1"),
        ("train fit --model TableClassifier", "--model.dropout 0.5", "--model.hidden 1"),
    ],
    ids=["flag", "abbreviation", "value", "type", "choice", "other kind", "argument", "abbreviated argument"],
)
def test_the_control_with_a_lost_flag_is_noticed(command, kept, lost, capsys):
    assert refused_flags(command, f"{kept} {lost}", capsys) == [lost]
