"""precedents, for every kind of input: from a mistake to the mislabelled training row behind it."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from explainers import TextAudit, save_results
from explainers.text.scoring.distance import SentenceEmbedder
from tests.browsing import browser, contents, examples_of_each_count, page, sticking_out  # noqa: F401
from tests.commands import explain, refusal
from tests.image.conftest import feature_model  # noqa: F401
from tests.image.scenes import scene
from tests.reports.made_up import flipped
from tests.table.conftest import CLASSES, lender, loans

WORDS = ["card", "lost", "stolen", "refund", "money", "back", "please", "today", "ordered", "help", "now", "again"]
TOPICS = {"card": ["card lost", "card stolen"], "refund": ["refund money", "money back"]}
TRAINING = pd.DataFrame(
    [(f"{start} {end}", name) for name in TOPICS for start in TOPICS[name] for end in ("", *WORDS[6:8], *WORDS[9:])] * 3
    + [("=refund money back ordered <b>", "card")],
    columns=["Message", "label"],
)
PLANTED = str(len(TRAINING) - 1)


def router(texts):
    return [
        {"card": 0.9, "refund": 0.1}
        if "card" in text.lower() or "ordered" in text.lower()
        else {"card": 0.1, "refund": 0.9}
        for text in texts
    ]


@pytest.fixture
def embedded(monkeypatch):
    """Counts words in place of a pretrained embedder, and lists the texts that it is given."""
    import torch

    texts = []

    def embed(_, given):
        texts.extend(given)
        counts = torch.tensor([[0.1, *(text.count(word) for word in WORDS)] for text in given])
        return torch.nn.functional.normalize(counts)

    monkeypatch.setattr(SentenceEmbedder, "embed", embed)
    return texts


@pytest.fixture
def tickets(tmp_path, embedded, encoder):
    audit = TextAudit.load(router, checks=["case"])
    records = audit.audit_many(["refund money back ordered", "Card  LOST", "money"], ["refund", "card", "refund"])
    save_results(records, tmp_path / "out")
    TRAINING.to_csv(tmp_path / "train.csv", index=False, sep=";")
    flags = ["--train_data", tmp_path / "train.csv", "--text_column", "message", "--embedder", encoder]
    return ["precedents", tmp_path / "out", *flags]


def lines(folder):
    return [json.loads(line) for line in (folder / "precedents.jsonl").read_text().splitlines()]


def test_the_mislabelled_text_behind_a_mistake_comes_first(tickets, tmp_path, browser, page):  # noqa: F811
    explain(*tickets)
    suspects = pd.read_csv(tmp_path / "out" / "suspects.csv", dtype=str)
    assert suspects.values.tolist() == [[PLANTED, "card", "refund", "1", "'=refund money back ordered <b>"]]
    assert list(suspects) == ["id", "label", "likelier_label", "mistakes", "text"]
    mistake, *_ = stored = lines(tmp_path / "out")
    assert (mistake["predicted"]["class"], mistake["predicted"]["rows"][0]["id"]) == ("card", PLANTED)
    assert {row["label"] for row in mistake["other"]["rows"]} == {"refund"}
    assert [bool(line["in_training"]) for line in stored] == [False, True, False]
    (tmp_path / "train.csv").unlink()
    explain("report", tmp_path / "out")
    find = page(tmp_path / "out" / "report.html", width=390)
    assert "does not prove one" in contents(find("#precedents"))[0] and not sticking_out(browser, 390)
    assert (
        "ordered <b>" in find("#list .precedents li")[0].text
        and "worth a review" in find("#list .precedents li")[0].text
    )
    listed = examples_of_each_count(browser)
    assert listed[f"1 text that the model gets wrong, like the training text “{PLANTED}”"] == ["0"]
    assert listed["1 text that the training data also has"] == ["1"]


def test_a_copy_is_found_among_nearly_equal_texts(tmp_path, embedded, encoder):
    texts = ["card lost please help " * 100 + "today " * count for count in range(30)]
    save_results(TextAudit.load(router, checks=["case"]).audit_many(texts), tmp_path / "out")
    pd.DataFrame({"text": texts, "label": [*TOPICS] * 15}).to_csv(tmp_path / "train.csv", index=False)
    explain("precedents", tmp_path / "out", "--train_data", tmp_path / "train.csv", "--embedder", encoder)
    assert [len(line["in_training"]) for line in lines(tmp_path / "out")] == [1] * 30


def test_a_file_of_the_users_is_not_overwritten(tickets, tmp_path, capsys):
    (notes := tmp_path / "out" / "suspects.csv").write_text("My own notes")
    assert "Move it away" in refusal(capsys, explain, *tickets)
    assert notes.read_text() == "My own notes"


def test_training_texts_are_embedded_once_whatever_their_labels(tickets, tmp_path, embedded):
    explain(*tickets)
    embedded.clear()
    TRAINING.replace({"label": {"card": "CARD"}}).to_csv(tmp_path / "train.csv", index=False)
    explain(*tickets)
    assert len(embedded) == 4


def test_a_word_that_the_model_relies_on_is_counted_in_each_class(tmp_path, embedded, encoder, page):  # noqa: F811
    filler = "a b c d e f g h i j"
    save_results([flipped(f"{word} {filler}", (word, "x")) for word in ("lost", "please") * 6], tmp_path / "out")
    training = TRAINING.rename(columns={"Message": "text"}).replace({"label": {"card": "up", "refund": "down"}})
    training.to_csv(tmp_path / "train.csv", index=False)
    explain("precedents", tmp_path / "out", "--train_data", tmp_path / "train.csv", "--embedder", encoder)
    rows = [" ".join(row.text.split()) for row in page(tmp_path / "out" / "report.html")("#words-in-training tr")[1:]]
    assert rows == ["lost 18 of 37 up learned from the data", "please 6 of 37 up 6 of 36 down a quirk of the model"]


def test_a_table_takes_its_training_data_and_its_flags_from_the_run(tmp_path):
    training = loans().assign(key=[f"k{number}" for number in range(300)])
    twin = int(lender(training)[:, 1].argmax())
    training[twin : twin + 1].to_csv(tmp_path / "rows.csv", index=False)
    training.loc[twin, "outcome"] = "refused"
    training.to_csv(tmp_path / "train.csv", index=False)
    flags = [
        "--classifier",
        f"{__name__}:memorising",
        "--labels",
        *CLASSES,
        "--label_column",
        "outcome",
        "--id_column",
        "key",
    ]
    explain(
        "table",
        *flags,
        "--train_data",
        tmp_path / "train.csv",
        "--input",
        tmp_path / "rows.csv",
        "--output",
        tmp_path / "out",
    )
    explain("precedents", tmp_path / "out")
    first = pd.read_csv(tmp_path / "out" / "suspects.csv").iloc[0].to_dict()
    row = training.drop(columns=["outcome", "key"]).loc[twin].to_dict()
    assert first == {"id": f"k{twin}", "label": "refused", "likelier_label": "granted", "mistakes": 1, **row}
    assert lines(tmp_path / "out")[0]["in_training"] == [{"id": f"k{twin}", "label": "refused"}]


def test_dates_that_the_run_took_as_categories_stay_categories(tmp_path):
    training = loans().assign(day=[f"2020-01-{day:02}" for day in range(1, 21)] * 15)
    training.to_csv(train := tmp_path / "train.csv", index=False)
    training[:2].assign(day="unknown").to_csv(rows := tmp_path / "rows.csv", index=False)
    flags = ["--labels", *CLASSES, "--label_column", "outcome", "--categorical", "day", "--output", tmp_path / "out"]
    explain("table", "--classifier", "tests.table.conftest:lender", "--train_data", train, "--input", rows, *flags)
    explain("precedents", tmp_path / "out")
    assert "The same but for day = 2020-01-01." in json.dumps(lines(tmp_path / "out")[0])


def memorising(rows):
    answers = lender(rows)
    return np.where(answers[:, 1:] >= lender(loans())[:, 1].max(), [0.9, 0.1], answers)


def always_plain(images):
    return np.tile([0.9, 0.1], (len(images), 1))


def no_candidates(image, prediction, target):
    return []


def write_similar_pictures(folder):
    for name, colour in (("plain", "white"), ("spotted", "navy")):
        (folder / name).mkdir(parents=True)
        for seed in range(15):
            picture = scene(seed, False)
            picture.paste(colour, (0, 0, 48, 40))
            picture.save(folder / name / f"{seed}.png")


def find_image_precedents(training, inputs, out, features, *flags):
    models = ["--classifier", f"{__name__}:always_plain", "--method", f"{__name__}:no_candidates"]
    explain("image", *models, "--feature_model", features, "--train_data", training, "--input", inputs, "--output", out)
    explain("precedents", out, *flags)


@pytest.mark.parametrize("precision", [32, "bf16-mixed"])
def test_a_copy_is_found_among_nearly_equal_images(tmp_path, feature_model, precision):  # noqa: F811
    write_similar_pictures(training := tmp_path / "train")
    find_image_precedents(training, training, tmp_path / "out", feature_model, "--precision", precision)
    stored = lines(tmp_path / "out")
    assert len(stored) == 30
    assert [line["id"] for line in stored if line["id"] not in [row["id"] for row in line["in_training"]]] == []


def test_a_mislabelled_image_is_shown_beside_the_mistake(tmp_path, feature_model, page):  # noqa: F811
    write_similar_pictures(tmp_path / "train")
    (tmp_path / "test" / "spotted").mkdir(parents=True)
    shutil.copy(tmp_path / "train/spotted/3.png", tmp_path / "test/spotted/query.png")
    (tmp_path / "train/spotted/3.png").rename(tmp_path / "train/plain/wrong.png")
    find_image_precedents(tmp_path / "train", tmp_path / "test", tmp_path / "out", feature_model)
    first = pd.read_csv(tmp_path / "out" / "suspects.csv").iloc[0]
    assert first.tolist() == ["plain/wrong.png", "plain", "spotted", 1, str(tmp_path / "train/plain/wrong.png")]
    assert lines(tmp_path / "out")[0]["in_training"][0]["id"] == "plain/wrong.png"
    pictures = page(tmp_path / "out" / "report.html")("img.precedent")
    assert len(pictures) >= 7 and all(picture.get_property("naturalWidth") == 48 for picture in pictures)


@pytest.mark.parametrize(
    ("training", "cause"),
    [
        (TRAINING[["Message"]].assign(other=1), 'no column "label"'),
        (TRAINING.assign(label="card"), "fewer than two of the classes"),
        (TRAINING.assign(label=[*"xyz"] * 24 + ["x"]), "fewer than two of the classes"),
    ],
)
def test_training_data_without_the_classes_is_refused(tickets, tmp_path, capsys, training, cause):
    training.to_csv(tmp_path / "train.csv", index=False)
    assert cause in refusal(capsys, explain, *tickets)
    assert "--train_data" in refusal(capsys, explain, *tickets[:2])
