"""Tables as people save them."""

import numpy as np
import pandas as pd
import pytest

from datamodules.messages import UserError
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.source import FeatureSource
from tests.data.test_tables import saved

CLEAN = "pay,rate,zip,town,owner,label\n1200,0.5,007,Bonn,True,a\n35000,12.25,010,,False,b\n-4,,007,Ulm,True,a\n"
ROWS = [
    {"pay": 1200, "rate": 0.5, "zip": "007", "town": "Bonn", "owner": True},
    {"pay": 35000, "rate": 12.25, "zip": "010", "town": None, "owner": False},
    {"pay": -4, "rate": None, "zip": "007", "town": "Ulm", "owner": True},
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def raw(tmp_path, content, expected=(), **layout):
    return FeatureSource(str(saved(tmp_path, content)), FeatureFormat(**layout), expected).read("all")


def values(rows):
    return list(map(rows.schema.row, rows.cells))


def test_each_column_gets_its_kind_and_the_dtype_that_pandas_gives_it(tmp_path):
    rows = raw(tmp_path, CLEAN).for_training()
    assert list(map(str, rows.schema.columns))[:3] == [
        "whole numbers, -4 to 35000",
        "numbers with 2 decimals, 0.5 to 12.25",
        "2 categories: 007, 010",
    ]
    expected = pd.read_csv(tmp_path / "table.csv", dtype={"zip": str}).drop(columns="label")
    pd.testing.assert_frame_equal(rows.schema.frame(rows.cells), expected)


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        (GERMAN, {}),
        (CLEAN + "Total,12.75,,,,\n", {}),
        (GERMAN.replace("1200", "1.200").replace("35000", "35.000"), {}),
        (CLEAN.replace("1200", '"1,200"').replace("35000", "35 000"), {}),
        (CLEAN.replace(",,", ",?,", 1).replace(",,", ",NA,"), {"missing": ["?", "NA"]}),
        ("Loans, by month\n\n" + CLEAN.replace("\n", ",\r\n").replace("Ulm", " Ulm ").replace("True", "TRUE"), {}),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, content, layout):
    schema = raw(tmp_path, CLEAN).for_training().schema
    assert values(raw(tmp_path, content, **layout).for_training()) == ROWS
    assert values(raw(tmp_path, content, **layout).in_schema(schema)) == ROWS


def test_the_input_may_have_its_own_order_case_and_extra_columns(tmp_path):
    schema = raw(tmp_path, CLEAN).for_training().schema
    content = "Report, of May\nOwner;note;TOWN;Zip;Rate;Pay\ntrue;x;bonn;7;0,5;1200,0\n"
    assert values(raw(tmp_path, content, schema.names).in_schema(schema)) == ROWS[:1]
    with pytest.raises(UserError, match="lacks the training data's zip"):
        raw(tmp_path, content.replace("Zip", "code"), schema.names).in_schema(schema)


MANY = "x,label\n" + "".join(f"{number},a\n" for number in range(20))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace(",,", ",?,", 1), r'"\?" in "town".* --missing'),
        (CLEAN.replace("-4", "NA"), '"NA" in "pay".* --missing'),
        (MANY + "unknown,a\n", '"unknown" among the numbers of "x"'),
        ("x;label\n1.234;a\n", "--decimal"),
        ('x,label\n"1,234",a\n', "--decimal"),
        ("x;label\n1.5;a\n2,5;b\n", 'both "1.5" and "2,5"'),
        ("x,label\n$5,a\n", "units"),
        (MANY.replace(",a", " mm,a"), "units"),
        ("x,label\n1e999,a\n1,a\n", "infinite"),
        ("x,label\n12345678901234567,a\n", "15 digits"),
        ("x,x,label\n1,2,a\n", '2 columns named "x"'),
    ],
)
def test_an_ambiguous_cell_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        raw(tmp_path, content).for_training()


def test_flags_settle_what_is_ambiguous(tmp_path):
    for mark, number in ((",", 1234), (".", 1.234)):
        assert values(raw(tmp_path, "x;label\n1.234;a\n", decimal=mark).for_training()) == [{"x": number}]
    assert raw(tmp_path, MANY, categorical="x").for_training().schema.codes == ("x",)
    (column,) = raw(tmp_path, "x,label\n?,a\nb,a\n", missing="").for_training().schema.columns
    assert (column.values, column.offered) == (("b", "?"), 1)


@pytest.mark.parametrize(("odd", "decimals"), [(3, 0), (3.25, 2), (9.899999, 0)])
def test_a_column_has_the_decimals_of_its_numbers_but_for_a_stray_one(tmp_path, odd, decimals):
    assert raw(tmp_path, MANY + f"{odd},a\n").for_training().schema.columns[0].decimals == decimals


def test_categories_that_differ_in_letter_case_are_one_unless_they_are_codes(tmp_path, caplog):
    content = "x,label\nmale,a\nMale,a\n,a\nMale,a\n"
    assert [row["x"] for row in values(raw(tmp_path, content).for_training())] == ["Male", "Male", None, "Male"]
    assert '"male" is read as "Male"' in caplog.text
    assert raw(tmp_path, content, categorical="x").for_training().schema.columns[0].values == ("Male", "male")


def test_a_column_that_looks_like_an_id_is_left_out_or_never_changed(tmp_path, caplog):
    numbers = np.random.default_rng(0).permutation(1000)[:200]
    ids = {"customer_id": numbers, "name": [f"Name {one}" for one in numbers], "row": range(200)}
    table = raw(tmp_path, pd.DataFrame(ids | {"pay": numbers, "shop_id": numbers % 3}).to_csv())
    assert table.for_training().schema.names == ["pay", "shop_id"]
    assert caplog.text.count("looks like an id") == 4
    assert table.for_training(kept=["row"]).schema.names == ["row", "pay", "shop_id"]
    assert table.for_training(needed=["customer_id", "pay"]).schema.columns[0].offered == 0


def test_parquet_keeps_its_dtypes(tmp_path):
    table = pd.DataFrame(
        {"x": np.float32([0.1, 2]), "code": ["1", "2"], "size": pd.Categorical([*"sl"], [*"sml"], True)}
    )
    table.to_parquet(tmp_path / "table.parquet")
    rows = FeatureSource(str(tmp_path / "table.parquet"), FeatureFormat()).read("all").for_training()
    assert values(rows)[0] == {"x": 0.1, "code": "1", "size": "s"}
    assert str(rows.schema.columns[2]) == "2 ordered categories: s, l"
    pd.testing.assert_frame_equal(rows.schema.frame(rows.cells), table)


@pytest.mark.parametrize("digits", ["２６", "٢٦"])
def test_digits_of_any_script_are_numbers(tmp_path, digits):
    schema = raw(tmp_path, MANY).for_training().schema
    assert values(raw(tmp_path, f"x,label\n{digits},a\n").in_schema(schema)) == [{"x": 26}]


@pytest.mark.parametrize(
    ("first", "is_header"),
    [
        ("3,0.5,b", False),
        ("3,?,b", False),
        ("0,1,2", True),
        ("2019,2020,b", True),
        ("3,rate,b", True),
        ("3,0.5,kind", True),
    ],
)
def test_a_first_row_that_looks_like_the_others_is_no_header(tmp_path, first, is_header):
    table = raw(
        tmp_path, first + "\n" + "".join(f"{number},0.{number},{'ab'[number % 2]}\n" for number in range(1, 30))
    )
    assert (table.has_header, len(table.frame)) == (is_header, 29 + (not is_header))


def test_a_file_without_a_header_keeps_every_copy_of_its_first_row(tmp_path):
    assert values(raw(tmp_path, "5,2\n3,4\n5,2\n").for_training(["a", "b"])) == [
        {"a": 5, "b": 2},
        {"a": 3, "b": 4},
        {"a": 5, "b": 2},
    ]
