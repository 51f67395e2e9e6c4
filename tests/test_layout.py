"""Imports run one way, lazy ones and those for annotations too."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
KINDS = ["explainers.text", "explainers.image", "explainers.table"]
LAYERS = [
    ["datamodules"],
    ["lightning_modules"],
    ["explainers.core"],
    ["explainers.cvc", "explainers.audit"],
    ["explainers.reports"],
    ["explainers.runs"],
    ["explainers.play"],
    KINDS,
    ["explainers.kinds"],
    ["explainers", "explainers.reports.callback"],  # Configs name the callback by this path.
    ["explainers.commands"],
]
"""A package imports only from lower layers, and not from another one of its own layer."""


def read_imports():
    paths = (path for top in ("datamodules", "lightning_modules", "explainers") for path in (ROOT / top).rglob("*.py"))
    files = {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in paths}

    def named(node):
        if isinstance(node, ast.ImportFrom):
            return [full if (full := f"{node.module}.{one.name}") in files else node.module for one in node.names]
        return [one.name for one in node.names] if isinstance(node, ast.Import) else []

    trees = {module: ast.parse(path.read_text()) for module, path in files.items()}
    return {
        module: {name for node in ast.walk(tree) for name in named(node)} & {*files} for module, tree in trees.items()
    }


IMPORTS = read_imports()


def place(module):
    """Its layer, and its package there."""
    fitting = [
        (level, name) for level, names in enumerate(LAYERS) for name in names if f"{module}.".startswith(f"{name}.")
    ]
    return max(fitting, key=lambda one: len(one[1]))


def wrong_way(imports):
    return [
        f"{module} imports {other}"
        for module, others in imports.items()
        for other in others
        if place(other) != place(module) and place(other)[0] >= place(module)[0]
    ]


def test_imports_go_down_the_layers():
    assert wrong_way(IMPORTS) == []


def test_no_modules_import_each_other():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(IMPORTS)


@pytest.mark.parametrize("module", ["explainers.runs.run", "explainers.image.kind", "datamodules.text"])
def test_the_control_with_shared_code_that_knows_texts_is_noticed(module):
    assert wrong_way({module: {"explainers.text.records"}}) == [f"{module} imports explainers.text.records"]


def test_the_benchmarks_import_only_modules_that_exist():
    """mypy passes over a missing module, and no test runs these scripts."""
    nodes = (node for path in (ROOT / "benchmarks").glob("*.py") for node in ast.walk(ast.parse(path.read_text())))
    named = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name for name in named if name.startswith(("datamodules", "lightning_modules", "explainers"))} <= {*IMPORTS}
