"""Files and folders that could be misread in silence."""

import json
import os
import struct
import uuid

import numpy as np
import pyarrow
import pytest
from datasets import ClassLabel, Dataset, DatasetDict
from PIL import Image
from pyarrow import parquet

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource
from datamodules.messages import UserError
from datamodules.vision.source import ImageSource
from tests.data.test_images import classes, fill, loaded
from tests.data.test_tables import read, saved


def texts_and_labels(path, **layout):
    return [(row.text, row.label) for row in read(path, **layout)]


def labels(source, split="all", **layout):
    from datamodules.vision.decoding import ImageFormat

    rows = ImageSource(str(source), layout=ImageFormat(**layout)).read(split, need_labels=True).rows
    return {row.id: row.label for row in rows}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_table_saved_as_txt_is_read_with_its_delimiter_and_refused_without(tmp_path, encoding):
    path = saved(tmp_path, "text\tlabel\r\ngood film\tpos\r\n".encode(encoding), "excel.txt")
    assert texts_and_labels(path, encoding=encoding, delimiter="tab") == [("good film", "pos")]
    assert read(path, encoding=encoding, delimiter="none")[0].text == "text\tlabel"
    with pytest.raises(UserError, match="--delimiter tab"):
        read(path, encoding=encoding)


def test_tabs_in_the_first_line_of_texts_are_pointed_out(tmp_path, caplog):
    assert read(saved(tmp_path, "review\tstars\n", "texts.txt"))[0].text == "review\tstars"
    assert "--delimiter tab" in caplog.text


@pytest.mark.parametrize("mark", "\t,")
@pytest.mark.parametrize("order", [1, -1])
def test_two_stray_quotes_do_not_swallow_the_rows_between_them(tmp_path, mark, order):
    rows = [('"Best ever', "pos"), ("Dull", "neg"), ('It is 55"', "pos"), ("Fine", "pos")]
    path = saved(tmp_path, "".join(mark.join(row[::order]) + "\n" for row in [("text", "label"), *rows]))
    with pytest.raises(UserError, match=r"line 2: .* 3 lines .* --quotes false"):
        read(path)
    assert texts_and_labels(path, quotes=False) == rows


def test_a_comma_that_pushes_an_empty_label_off_the_row_is_refused(tmp_path):
    for others in ("fine,pos\n", ""):
        with pytest.raises(UserError, match=r"line 2: .* 3 cells"):
            read(saved(tmp_path, "text,label\nGood cast, bad plot,\n" + others))


@pytest.mark.parametrize(
    ("rows", "first"), [("a,pos,\nb,neg,\n", "a"), ("a,pos,\nb,pos\n", "a"), ('"a, b\nc",pos\n', "a, b\nc")]
)
def test_needless_delimiters_and_quoted_lines_with_commas_are_no_fault(tmp_path, rows, first):
    assert texts_and_labels(saved(tmp_path, "text,label\n" + rows))[0] == (first, "pos")


def parquet_of(tmp_path, **columns):
    parquet.write_table(pyarrow.table(columns), tmp_path / "table.parquet")
    return tmp_path / "table.parquet"


def test_bytes_are_decoded_and_lists_are_refused(tmp_path):
    assert read(parquet_of(tmp_path, text=["café".encode()]))[0].text == "café"
    assert read(parquet_of(tmp_path, text=["café".encode("cp1252")]), encoding="cp1252")[0].text == "café"
    for value in (["good", "film"], {"en": "good"}, b"\xff"):
        with pytest.raises(UserError, match=r'"text".*--text_column'):
            read(parquet_of(tmp_path, text=[value]))


def test_lists_of_labels_do_not_become_classes(tmp_path):
    path = saved(tmp_path, json.dumps({"text": "a", "label": ["x", "y"]}), "table.jsonl")
    assert texts_and_labels(path) == [("a", None)]
    with pytest.raises(UserError, match="--label_column"):
        TextSource(str(path), TextFormat()).read("all", need_labels=True)


def test_columns_of_any_type_may_stand_beside_the_texts(tmp_path):
    key = uuid.UUID(int=7)
    keys = pyarrow.array([key.bytes], pyarrow.uuid())
    maps = pyarrow.array([[("k", 1)]], pyarrow.map_(pyarrow.string(), pyarrow.int64()))
    (row,) = read(parquet_of(tmp_path, text=["a"], counts=maps, other=keys, id=keys))
    assert (row.id, row.text) == (str(key), "a")


def test_a_json_array_is_a_table(tmp_path):
    content = json.dumps([{"text": "a", "label": "x"}, {"text": "b"}], indent=1)
    assert texts_and_labels(saved(tmp_path, content, "array.json")) == [("a", "x"), ("b", None)]
    with pytest.raises(UserError, match="item 2 is not a JSON object"):
        read(saved(tmp_path, '[{"text": "a"}, 5]', "array.json"))


def test_a_hub_config_follows_a_colon(monkeypatch):
    def load_dataset(name, config=None):
        if (name, config) != ("nyu-mll/glue", "sst2"):
            raise ValueError("Config name is missing.\nPlease pick one among the available configs: ['cola', 'sst2']")
        return DatasetDict(train=Dataset.from_dict({"text": ["a"]}))

    monkeypatch.setattr("datasets.load_dataset", load_dataset)
    assert read("nyu-mll/glue:sst2")[0].text == "a"
    with pytest.raises(UserError, match=r"cola, sst2\. Name one, as in nyu-mll/glue:cola"):
        read("nyu-mll/glue")


def test_a_folder_of_shards_is_read_whole_or_not_at_all(tmp_path):
    shards = [tmp_path / "data" / f"train-0000{number}-of-00002.parquet" for number in range(2)]
    for number, shard in enumerate(shards):
        rows = Dataset.from_dict({"text": [f"text {number}"], "label": [number]})
        rows.cast_column("label", ClassLabel(names=["z", "y"])).to_parquet(shard)
    source = TextSource(str(tmp_path), TextFormat())
    assert [(row.id, row.label) for row in source.read("train").rows] == [("0", "z"), ("1", "y")]
    assert (source.read("train").classes, source.files) == (["z", "y"], shards)
    shards[1].unlink()
    with pytest.raises(UserError, match="saved in 2"):
        read(tmp_path)


def test_a_pair_column_gives_each_row_its_second_text(tmp_path):
    for path in (saved(tmp_path, "Premise,text\np,a\n,b\n"), parquet_of(tmp_path, premise=["p", None], text=[*"ab"])):
        assert [(row.text, row.pair) for row in read(path, pair_column="premise")] == [("a", "p"), ("b", "")]
        with pytest.raises(UserError, match="--pair_column"):
            read(path, pair_column="question")


@pytest.mark.parametrize("name", ["What a film. " * 40, "a" * 300, "~nobody I know liked it"], ids=len)
def test_a_sentence_is_no_source(name):
    with pytest.raises(UserError, match="does not exist" + ".*--text" * (" " in name)):
        TextSource(name, TextFormat())
    with pytest.raises(UserError, match="does not exist"):
        ImageSource(name)


@pytest.mark.parametrize("names", [("Training", "Testing"), ("seg_train", "seg_test"), ("training_set", "Test Set")])
def test_the_usual_names_of_splits_are_no_classes(tmp_path, names):
    data = loaded(fill(tmp_path, classes(*(f"{split}/{name}" for split in names for name in ("cat", "dog")))))
    assert (data.classes, {*data.split_names()}) == (["cat", "dog"], {"train", "test"})


def test_classes_that_hold_the_same_sub_folders_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"a, b .* same sub-folders \(cat, dog\)"):
        loaded(fill(tmp_path / "parts", classes("a/cat", "a/dog", "b/cat", "b/dog")))
    names = ["test tube", "train_station"]
    assert loaded(fill(tmp_path / "one", classes(*(f"{name}/images" for name in names)))).classes == names


def test_flat_splits_take_their_labels_from_a_table(tmp_path):
    source = fill(tmp_path, classes("train_images", "test_images", each=6))
    table = saved(
        tmp_path, ",file,label\n" + "".join(f"{5 - n},{n}.png,{'ab'[n % 2]}\n" for n in range(6)), "train.csv"
    )
    saved(tmp_path, "file,label\n0.png,a\n", "sample_submission.csv")
    assert loaded(source).classes == ["a", "b"]
    assert labels(source, "train") == labels(table) == {f"train_images/{n}.png": "ab"[n % 2] for n in range(6)}
    assert {row.label for row in ImageSource(source).read("test").rows} == {None}
    assert {table, tmp_path / "test_images" / "0.png"} < {*ImageSource(source).files}


def test_a_labels_table_may_name_files_loosely_but_not_ambiguously(tmp_path, caplog):
    fill(tmp_path, ["images/a.JPG", "images/b.png", "images/c.png"])
    saved(tmp_path, "Image;Breed\na;pug\nC:\\photos\\b.png;collie\ngone;pug\n", "labels.csv")
    with pytest.raises(UserError, match=r"Image, Breed.*--label_column"):
        ImageSource(str(tmp_path)).read("all", need_labels=True)
    assert [*labels(tmp_path, label_column="breed").values()] == ["pug", "collie", None]
    assert "1 image that cannot be found: gone" in caplog.text
    for rows, cause in (("a,x\na.jpg,y\n", 'labels "x" and "y"'), ("z,x\n", "--file_column")):
        with pytest.raises(UserError, match=cause):
            labels(saved(tmp_path, "file,label\n" + rows, "labels.csv"))


@pytest.mark.parametrize(
    ("link", "target"), [("a/up", ".."), ("a/here", "."), ("up", ".."), ("a/more", "../b"), ("b/4.png", "0.png")]
)
def test_each_file_is_read_once_wherever_links_lead(tmp_path, link, target):
    source = fill(tmp_path / "source", classes("a", "b"))
    fill(tmp_path, ["elsewhere/0.png"])
    (tmp_path / "source" / link).symlink_to(target)
    images = ImageSource(source).read("all")
    assert ([row.id for row in images.rows], images.classes) == (classes("a", "b"), ["a", "b"])


def test_an_unreadable_folder_is_named(tmp_path, monkeypatch, caplog):
    source, scandir = fill(tmp_path, classes("a", "b", "b/locked")), os.scandir

    def guarded(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    assert len(ImageSource(source).read("all").rows) == 8
    assert "locked. It cannot be read (Permission denied)" in caplog.text


RAMP = np.arange(256, dtype=np.uint16).reshape(16, 16)
WHITE_ICON = np.dstack([np.full((16, 16, 3), 255), RAMP]).astype(np.uint8)


@pytest.mark.parametrize(
    ("pixels", "name", "value"), [(RAMP * 16, "bits", 12), (RAMP, "bits", 8), (WHITE_ICON, "background", "black")]
)
def test_an_image_that_turns_blank_names_the_flag_that_reads_it(tmp_path, caplog, pixels, name, value):
    for file in ("a.png", "b.png"):
        Image.fromarray(pixels).save(tmp_path / file)
    for row in ImageSource(str(tmp_path)).read("all").rows:
        row.open()
    assert caplog.text.count(f"--{name} {value}") == 1

    from datamodules.vision.decoding import ImageFormat

    row = ImageSource(str(tmp_path), layout=ImageFormat(**{name: value})).read("all").rows[0]
    assert np.abs(np.asarray(row.open().convert("L")).astype(int) - RAMP).max() <= 1
    assert caplog.text.count("turns blank") == 1


def test_heic_is_named_as_unsupported(tmp_path):
    saved(tmp_path, b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "photo.HEIC")
    with pytest.raises(UserError, match="HEIC images are not supported"):
        ImageSource(str(tmp_path)).read("all").rows[0].open()


def test_a_torchvision_set_without_splits_keeps_a_fifth_for_testing(tmp_path):
    fill(tmp_path / "eurosat" / "2750", classes("Forest", "River", each=5))
    train, test = (ImageSource("EuroSAT", str(tmp_path)).read(split).rows for split in ("train", "test"))
    assert [row.label for row in test] == ["Forest", "River"]
    assert sorted(int(row.id) for row in train + test) == list(range(10))


def test_imagenette_is_tested_on_its_validation_images(tmp_path):
    fill(tmp_path / "imagenette2", ["train/n01440764/a.JPEG", "val/n03028079/b.JPEG"])
    (row,) = ImageSource("Imagenette", str(tmp_path)).read("test").rows
    assert (row.label, row.open().size) == ("church", (12, 8))


@pytest.mark.parametrize(("name", "expected"), [("EMNIST", ["A", "small a"]), ("emnist:letters", ["j", "z"])])
def test_emnist_is_upright_and_keeps_small_letters_apart(tmp_path, name, expected):
    raw = tmp_path / "EMNIST" / "raw"
    raw.mkdir(parents=True)
    for variant, targets in (("balanced", [10, 36]), ("letters", [10, 26])):
        images = struct.pack(">4i", 2051, 2, 28, 28) + bytes([255] * 28).ljust(2 * 28 * 28, b"\0")
        (raw / f"emnist-{variant}-test-images-idx3-ubyte").write_bytes(images)
        (raw / f"emnist-{variant}-test-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 2) + bytes(targets))
    images = ImageSource(name, str(tmp_path)).read("test")
    assert [row.label for row in images.rows] == images.classes == expected
    assert np.asarray(images.rows[0].open())[:, 0].all()
