"""The manual's examples and tutorial run as written, its commands parse, and its links lead somewhere."""

import argparse
import importlib
import json
import re
import shlex
import shutil
import sys
from string import Template

import pytest
from PIL import Image

from explainers.commands.flags import Parser
from tests.commands import ROOT, explain, train

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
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
    exec(code, names := {"__name__": "__main__"})
    for name in [name for name in names if name.startswith("test_")]:
        names[name]()
    assert capsys.readouterr().out.strip()


def test_the_tutorial_finds_the_branch_fixes_it_and_fails_the_relapse(monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT / "examples")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.syspath_prepend(ROOT)
    names = {}
    for cell in json.loads((ROOT / "examples" / "tutorial.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert {*names["suspects"]["branch"][:5]} == {"east"}
    assert (names["status"], names["relapse"]) == (0, 1)


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "examples" / "tutorial.ipynb"], ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


_SCRIPTS = {"slurm/explain.sbatch": ["explain.py"], "slurm/train.sbatch": ["train.py", "fit"]}


def commands_in(page):
    """The script or module, and the arguments, of each command in a shell block or between backticks."""
    text, variables = page.read_text(), {}
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", " ")
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    inline = [" ".join(span.split()) for span in re.findall(r"`(python [^`]*)`", prose)]
    for line in [*blocks.splitlines(), *inline]:
        if assignment := re.fullmatch(r'(\w+)="(.*)"', line):
            variables[assignment[1]] = assignment[2]
            continue
        words = shlex.split(Template(line).safe_substitute(variables), comments=True)
        for place, word in enumerate(words):
            if word in ("explain.py", "train.py", *_SCRIPTS) or re.fullmatch(r"benchmarks\.[a-z_]+", word):
                yield [*_SCRIPTS.get(word, [word]), *words[place + 1 :]]
                break


COMMANDS = [
    (page, command)
    for page in PAGES
    for command in commands_in(page)
    if not any(word.endswith("help") for word in command)
]


class Parsed(BaseException):
    """Stops a command once its flags have been parsed."""


def stopping_after(monkeypatch, owner, *names):
    depth = [0]

    def wrap(original):
        def parse(*arguments, **named):
            depth[0] += 1
            try:
                result = original(*arguments, **named)
            finally:
                depth[0] -= 1
            if not depth[0]:
                raise Parsed
            return result

        return parse

    for name in names:
        monkeypatch.setattr(owner, name, wrap(getattr(owner, name)))


@pytest.mark.parametrize(("page", "command"), COMMANDS, ids=[f"{page.stem} {command[0]}" for page, command in COMMANDS])
def test_every_command_parses(page, command, tmp_path, monkeypatch, checkpoint):
    (script, *arguments), folder = command, tmp_path / "study"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    folder.mkdir()
    (folder / "best.yaml").write_text("count: 1")
    if script == "train.py":
        arguments = [
            str(checkpoint) if flag == "--ckpt_path" else word for flag, word in zip(command, arguments, strict=False)
        ]
        with pytest.raises(SystemExit, match="0"):
            train(*arguments, "--print_config")
        return
    stopping_after(
        monkeypatch,
        *(
            (Parser, "parse_run", "parse_args")
            if script == "explain.py"
            else (argparse.ArgumentParser, "parse_args", "parse_known_args")
        ),
    )
    monkeypatch.setattr(sys, "argv", command)
    with pytest.raises(Parsed):
        explain(*arguments) if script == "explain.py" else importlib.import_module(script).main()
