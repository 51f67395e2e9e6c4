import json
import tarfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def unpack(release, folder, monkeypatch):
    """Works in a fresh copy of what a release wrote (see its make script), and gives the commands that wrote it."""
    with tarfile.open(HERE / release / "stored.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for path in folder.glob("*/*/config.yaml"):
        path.write_text(path.read_text().replace("@HERE@", str(folder)))
    monkeypatch.chdir(folder)
    return json.loads(Path("commands.json").read_text())


@pytest.fixture
def stored(tmp_path, monkeypatch):
    return unpack("840e0c3", tmp_path, monkeypatch)


@pytest.fixture
def stored_923a6c4(tmp_path, monkeypatch):
    return unpack("923a6c4", tmp_path, monkeypatch)
