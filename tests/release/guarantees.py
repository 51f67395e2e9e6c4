"""The guarantees of docs/reference.md for the second release's folders. No code of `explainers` checks them."""

import csv
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.nn.functional import linear, silu

from tests.commands import records


def checkpoint_probabilities(rows):
    """The stored table classifier, computed from its weights in plain torch."""
    checkpoint = torch.load("runs/table_classifier/checkpoints/best.ckpt", weights_only=True)
    units = []
    for column, levels in zip(checkpoint["counterfoil"]["columns"], checkpoint["counterfoil"]["levels"], strict=True):
        cells, ranks = rows[column["name"]].to_numpy(), np.arange(len(levels))
        if "values" in column:
            units.append(cells[:, None] == np.array(levels, object))
        else:  # A number turns on the units of all levels up to its own.
            units.append(np.clip(np.interp(cells, levels, ranks)[:, None] - ranks + 1, 0, 1))
    hidden, weights = torch.tensor(np.hstack(units), dtype=torch.float32), list(checkpoint["state_dict"].values())
    for start in (0, 2):
        hidden = silu(linear(hidden, *weights[start : start + 2]))
    return linear(hidden, *weights[4:]).softmax(dim=1).numpy()


def pixels(path):
    """A PNG as an array (C, H, W) in [0, 1]."""
    return np.atleast_3d(np.asarray(Image.open(path))).transpose(2, 0, 1) / np.float32(255)


def assert_valid(record, classify):
    """`classify` gives the model's own probabilities for the input that a part of the record holds."""

    def by_class(part):
        return dict(zip(record["probabilities"], classify(part), strict=True))

    def assert_is_of(part, predicted, measured):
        answer = by_class(part)
        assert max(answer, key=answer.get) == predicted, "the model gives another class"
        assert part["probability"] == pytest.approx(answer[measured], abs=1e-4), "the model gives another probability"

    before = by_class(record)
    assert record["probabilities"] == pytest.approx(before, abs=1e-4)
    assert record["prediction"] == max(before, key=before.get)
    for found in record["counterfactuals"]:
        target = found.get("prediction", record["target"])  # An audit's variant names its own class.
        assert target != record["prediction"]
        assert_is_of(found, target, target)
        if found.get("semifactual"):
            assert_is_of(found["semifactual"], record["prediction"], target)


def assert_texts_hold(folder, source, model, keep=()):
    texts = [row["text"] for row in csv.DictReader(Path(source).read_text().splitlines())]
    stored = records(folder)
    assert [(record["id"], record["text"]) for record in stored] == [
        (str(number), text) for number, text in enumerate(texts)
    ], "not every input once, in order"
    for record in stored:
        assert_valid(record, lambda part: model([part["text"]])[0])
        for found in record["counterfactuals"]:
            text = record["text"]
            for edit in reversed(found["edits"]):
                assert record["text"][edit["start"] : edit["end"]] == edit["old"], "unfaithful"
                assert not set(edit["old"].split()) & set(keep), "a constraint is broken"
                text = text[: edit["start"]] + edit["new"] + text[edit["end"] :]
            assert text == found["text"], "unfaithful"


def assert_rows_hold(folder, model, allows=lambda column, old, new: True):
    inputs = pd.read_csv("applicants.csv", index_col="id").drop(columns="outcome").to_dict("index")
    stored = records(folder)
    assert [(record["id"], record["row"]) for record in stored] == [*inputs.items()], "not every input once, in order"
    for record in stored:
        assert_valid(record, lambda part: model(pd.DataFrame([part["row"]]))[0])
        for found in record["counterfactuals"]:
            for part in filter(None, [found, found["semifactual"]]):
                row = dict(record["row"])
                for change in part["changes"]:
                    assert row[change["column"]] == change["old"], "unfaithful"
                    assert allows(change["column"], change["old"], change["new"]), "a constraint is broken"
                    row[change["column"]] = change["new"]
                assert row == part["row"], "unfaithful"


def assert_images_hold(folder, model):
    paths = sorted(Path("queries").glob("*/*.png"))
    stored = records(folder)
    ids = [path.relative_to("queries").as_posix() for path in paths]
    assert [record["id"] for record in stored] == ids, "not every input once, in order"
    for record, path in zip(stored, paths, strict=True):
        assert np.array_equal(pixels(Path(folder, record["image"])), pixels(path))
        assert_valid(record, lambda part: model(pixels(Path(folder, part["image"]))[None])[0])
        for found in record["counterfactuals"]:
            changed = (pixels(Path(folder, found["image"])) != pixels(path)).any(axis=0)
            assert np.array_equal(pixels(Path(folder, found["mask"]))[0] > 0, changed), "unfaithful"


def within_the_constraints(column, old, new):
    """Whether `--keep sex --range hours=35:45 --only_up age` allows a change."""
    return column == "job" or (column == "hours" and 35 <= new <= 45) or (column == "age" and new > old)


def assert_guarantees_hold(folder):
    """Every input has one record, in order, and each result is valid and faithful."""
    functions = runpy.run_path("released_functions.py")
    texts, rows = (
        partial(assert_texts_hold, model=functions["words"]),
        partial(assert_rows_hold, model=functions["loan"]),
    )
    checks = {
        "table": partial(rows, model=checkpoint_probabilities, allows=lambda column, *_: column != "sex"),
        "table_function": partial(rows, allows=within_the_constraints),
        "table_audit": partial(rows, allows=lambda column, *_: column in ("sex", "job")),
        "judged_table": rows,
        "regions": partial(assert_images_hold, model=functions["redness"]),
        "editor": partial(texts, source="queries.csv", keep=["awful"]),
        "text_audit": partial(texts, source="people.csv"),
        "judged_text": partial(texts, source="queries.csv"),
    }
    checks[Path(folder).name](folder)
