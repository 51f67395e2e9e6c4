"""The manual's Python examples run as written, and its links lead somewhere."""

import re
import shutil

import pytest
from PIL import Image

from tests.commands import ROOT, explain

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    f"{page.stem} {number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), start=1)
}


@pytest.fixture(scope="module")
def workplace(tmp_path_factory, checkpoint, digit_models, text):
    folder = tmp_path_factory.mktemp("manual")
    for name, trained in {"clf": checkpoint, "cnn": digit_models["cnn"], "c2c": digit_models["c2c_vae"]}.items():
        shutil.copytree(trained.parent, folder / "runs" / name / "checkpoints")
    for name in ("one.png", "two.png"):
        Image.radial_gradient("L").resize((8, 8)).save(folder / name)
    explain(*text, "--text", "a good film", "--output", folder / "out")
    return folder


@pytest.mark.parametrize("code", EXAMPLES.values(), ids=EXAMPLES)
def test_a_python_example_runs_and_prints(code, workplace, monkeypatch, capsys):
    monkeypatch.chdir(workplace)
    capsys.readouterr()
    exec(code, {})
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
