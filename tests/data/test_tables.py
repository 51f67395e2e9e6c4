import gzip
import json

import openpyxl
import pandas as pd
import pytest
from datasets import ClassLabel, Dataset, DatasetDict

from datamodules.files.formats import TextFormat
from datamodules.files.readers import read_table
from datamodules.files.texts import TextRow, TextSource
from datamodules.labels import class_names
from datamodules.messages import UserError
from datamodules.splits import stratified_sample, stratified_split
from datamodules.tabular.format import FeatureFormat
from datamodules.vision.decoding import ImageFormat

ROWS = [TextRow("007", "N/A", "good"), TextRow("8", 'One, two; "three"\nfour é', "bad"), TextRow("9", "None", None)]
QUOTED = '"One, two; ""three""\nfour é"'
CLEAN = f"id,text,label\n007,N/A,good\n8,{QUOTED},bad\n9,None,\n"


def separated(mark):
    return "".join(
        mark.join(row) + "\n"
        for row in (("id", "text", "label"), ("007", "N/A", "good"), ("8", QUOTED, "bad"), ("9", "None", ""))
    )


def read(path, **layout):
    source = TextSource(str(path), TextFormat(**layout))
    return list(source.read(next(iter(source.splits))).rows)


def saved(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        separated(";"),
        separated("\t"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("id,text,label", "ID,Text,LABEL "),
        CLEAN.replace("good\n", "good\n\n,,\n") + ",,\n",
        "Reviews, by month\n\n" + CLEAN,
        "sep=;\n" + separated(";"),
    ],
)
def test_a_table_as_spreadsheets_save_it_reads_like_a_clean_one(tmp_path, content):
    assert read(saved(tmp_path, content)) == ROWS


def test_every_kind_of_table_gives_the_same_rows(tmp_path):
    records = [{"id": row.id, "text": row.text, "label": row.label} for row in ROWS]
    lines = "\n".join(map(json.dumps, records)).encode()
    Dataset.from_list(records).to_parquet(tmp_path / "table.parquet")
    book = openpyxl.Workbook()
    for row in (["A title"], [], ["ID", "Text", "Label"], *(list(record.values()) for record in records)):
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    saved(tmp_path, lines, "table.jsonl")
    saved(tmp_path, gzip.compress(lines), "table.jsonl.gz")
    saved(tmp_path, gzip.compress(CLEAN.encode()), "TABLE.CSV.GZ")
    saved(tmp_path, separated("\t"), "table.tsv")
    assert [read(path) for path in tmp_path.iterdir()] == [ROWS] * 6


def test_a_text_file_has_a_text_on_each_line(tmp_path):
    assert read(saved(tmp_path, 'a, "b\r\n\r\ntext\r\n', "texts.txt")) == [TextRow("0", 'a, "b'), TextRow("1", "text")]


def test_a_hub_data_set_gives_class_names_in_its_own_order(monkeypatch):
    split = Dataset.from_dict({"text": ["a", "b"], "label": [1, -1]}).cast_column("label", ClassLabel(names=["z", "y"]))
    monkeypatch.setattr("datasets.load_dataset", lambda name: DatasetDict(train=split, dev=split))
    table = TextSource("someone/reviews", TextFormat()).read("validation")
    assert (list(table.rows), table.classes) == ([TextRow("0", "a", "y"), TextRow("1", "b")], ["z", "y"])


@pytest.mark.parametrize(
    ("content", "flag", "layout", "first"),
    [
        ("text\ncafé\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, "café"),
        ("text\ncafé\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, "café"),
        ("text\none, two\n", "--delimiter none", {"delimiter": "none"}, "one, two"),
        ('text\tlabel\n"Jaws" is\tgood\n', "--quotes false", {"quotes": False}, '"Jaws" is'),
        ("id,Review\n1,fine\n", r"id, Review\). Choose one with --text_column", {"text_column": "review"}, "fine"),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(tmp_path, content, flag, layout, first):
    with pytest.raises(UserError, match=flag):
        read(saved(tmp_path, content))
    assert read(tmp_path / "table.csv", **layout)[0].text == first


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet", "a.xlsx", "a.pdf"])
@pytest.mark.parametrize("content", [b"", b"\x89PNG\x00\xff"])
def test_an_empty_or_foreign_file_is_refused_by_name(tmp_path, name, content):
    with pytest.raises(UserError, match=name):
        read(saved(tmp_path, content, name))


def test_labels_that_differ_in_case_or_spaces_are_one_class_and_the_user_is_told(caplog):
    assert class_names(["Good", "good", "good", "very bad", "Very  Bad"]) == ["good", "very bad"]
    assert '"Good", "good" are one class' in caplog.text


def test_numbered_classes_are_in_numeric_order():
    assert class_names(["10", "2", "1", "2.0"]) == ["1", "2", "10"]


def test_draws_keep_the_classes_shares_and_follow_the_seed():
    labels = ["a"] * 80 + ["b"] * 20
    kept, held = stratified_split(labels, 0.1, seed=0)
    assert sorted(kept + held) == list(range(100))
    assert [labels[row] for row in held] == [labels[row] for row in stratified_sample(labels, 10, 0)] == [*"aaaaaaaabb"]
    assert stratified_split(labels, 0.1, seed=0)[1] == held != stratified_split(labels, 0.1, seed=1)[1]


@pytest.mark.parametrize("mark", [",", ";", "\t"])
@pytest.mark.parametrize("layout", [TextFormat(), FeatureFormat(), ImageFormat()], ids=["text", "features", "images"])
@pytest.mark.parametrize(
    "header",
    [
        ["Eye\ncolour", "text", "label"],
        ["text", "Eye\n\ncolour, left", "label"],
        ["text", "label", 'The\n"best"'],
        [*(f"Question\n{number}" for number in range(60)), "text", "label"],
    ],
    ids=["first", "middle", "last", "many"],
)
def test_a_header_cell_may_have_line_breaks(tmp_path, header, layout, mark):
    path = tmp_path / "wrapped.csv"
    pd.DataFrame([[f"{row}{place}" for place in range(len(header))] for row in "ab"], columns=header).to_csv(
        path, sep=mark, index=False
    )
    frame = pd.read_csv(path, sep=mark)
    for title in ("", "Survey\n"):
        path.write_text(title + path.read_text())
        table = read_table(path, layout)
        assert (table.header, list(table.rows)) == (list(frame), frame.to_numpy().tolist())


def test_a_wrapped_header_in_a_text_file_is_not_read_as_texts(tmp_path):
    (path := tmp_path / "wrapped.txt").write_text('"Eye\ncolour"\ttext\nblue\tgood\n')
    with pytest.raises(UserError, match="looks like a header"):
        read(path)


def test_an_open_quote_in_a_title_does_not_swallow_the_header(tmp_path):
    (path := tmp_path / "titled.csv").write_text('"Reviews\ntext,label\n"good, really",yes\n')
    assert [row.text for row in read(path)] == ["good, really"]
