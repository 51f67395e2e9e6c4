"""A model gets its columns by the names, and its cells in the spellings and types, that it was trained on."""

import datetime
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from catboost import CatBoostClassifier
from hypothesis import example, given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from explainers import TableCVC, UserError, load_results
from tests.commands import explain
from tests.table.applicants import (
    APPLICANTS,
    CODES,
    GRANTED,
    JOBS,
    NUMBERS,
    QUIET_CATBOOST,
    assert_the_models_own,
    encoding,
    logistic,
)

LIGHTGBM = {"n_estimators": 15, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5, "learning_rate": 0.3}
ESTIMATORS = {
    "logistic": encoding,
    "linear svm": lambda: encoding(LinearSVC()),
    "forest": lambda: encoding(RandomForestClassifier(10, random_state=0)),
    "catboost": lambda: CatBoostClassifier(cat_features=("job",), **QUIET_CATBOOST),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=15, learning_rate=0.3, categorical_features=["job"]),
    "lightgbm": lambda: LGBMClassifier(**LIGHTGBM),
    "xgboost": lambda: XGBClassifier(n_estimators=10, n_jobs=1, enable_categorical=True),
}
WRAPPERS = {
    "pipeline": make_pipeline,
    "search": lambda model: GridSearchCV(model, {}, cv=2),
    "calibrator": lambda model: CalibratedClassifierCV(model, cv=2, ensemble=False),
    "fixed threshold": lambda model: FixedThresholdClassifier(model, threshold=0.3),
    "tuned threshold": lambda model: TunedThresholdClassifierCV(model, cv=2, thresholds=10),
}
SPELLINGS = {
    "words": {job: job for job in JOBS},
    "padded": {job: f" {job}" for job in JOBS},
    "letter case": {"clerk": "Clerk", "nurse": "nurse", "pilot": "NURSE", "none": "none"},
    "codes": CODES,
    "decimal codes": {"clerk": "1.50", "nurse": "2.25", "pilot": "3.10", "none": "4.00"},
    "long codes": {job: 2**60 + number for number, job in enumerate(JOBS)},
    "leading zeros": {job: f"{code:03}" for job, code in CODES.items()},
}


def saved(folder, spelling, separator=","):
    """The file, and the features that pandas reads from it."""
    table = APPLICANTS.assign(job=APPLICANTS.job.map(SPELLINGS.get(spelling, spelling)), label=GRANTED)
    path = folder / "train.csv"
    path.write_text(table.to_csv(index=False).replace(",", separator))
    return path, pd.read_csv(path, sep=separator[0]).iloc[:, :3]


def as_categories(features):
    return lambda rows: rows.astype({"job": features.job.astype("category").dtype})


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=30)
@given(
    st.sampled_from(list(ESTIMATORS)),
    st.lists(st.sampled_from(list(WRAPPERS)), max_size=2, unique=True),
    st.sampled_from(list(SPELLINGS)),
    st.sampled_from(",;\t"),
    st.permutations(range(3)),
)
@example("xgboost", ["search"], "words", ",", [0, 1, 2])
@example("lightgbm", [], "codes", ",", [0, 1, 2])
@example("catboost", [], "codes", ",", [2, 1, 0])
@example("logistic", ["calibrator"], "padded", ",", [0, 1, 2])
@example("logistic", [], "decimal codes", ",", [0, 1, 2])
def test_every_prediction_and_result_is_that_of_predict_on_what_pandas_reads(
    tmp_path_factory, estimator, wrappers, spelling, separator, order
):
    if estimator == "catboost" and spelling == "decimal codes":  # CatBoost takes no floats as categories, nor XGBoost.
        spelling = "codes"
    spelling = "codes" if estimator in ("xgboost", "histogram") and spelling.endswith(" codes") else spelling
    folder = tmp_path_factory.mktemp("drawn")
    path, features = saved(folder, spelling, separator)
    typed = as_categories(features) if estimator in ("lightgbm", "xgboost") else lambda rows: rows
    model = ESTIMATORS[estimator]()
    for wrapper in wrappers:
        model = WRAPPERS[wrapper](model)
    names = features.columns[order]
    joblib.dump(model.fit(typed(features)[names], GRANTED), folder / "model.joblib")

    def predict(rows):  # A code keeps its leading zeros in a record, as it does in the file.
        return model.predict(typed(rows.astype({"job": int}) if spelling == "leading zeros" else rows)[names])

    flags = ["--train_data", path, "--input", path, "--limit", 8, "--output", folder / "out"]
    explain("table", "--classifier", folder / "model.joblib", *flags)
    results = assert_the_models_own(load_results(folder / "out"), features[:8], predict)
    jobs = {int(found.row["job"]) if spelling == "leading zeros" else found.row["job"] for found in results}
    assert jobs <= {*features.job}


@pytest.mark.parametrize(
    ("spelling", "separator"),
    [("padded", ","), ("words", ", "), ("letter case", ","), ({job: job.title() for job in JOBS}.get, ",")],
    ids=["padded", "padded header", "letter case", "None"],
)
def test_a_function_around_a_pipeline_gets_what_pandas_reads(tmp_path, spelling, separator):
    path, features = saved(tmp_path, spelling, separator)
    model = encoding().set_params(columntransformer__transformers=[("job", encoding()[0].transformers[0][1], [2])])
    model.fit(features, GRANTED)
    (tmp_path / "rows.csv").write_text("".join(path.read_text().splitlines(keepends=True)[:21]))
    cvc = TableCVC.load(lambda rows: model.predict_proba(rows), path)
    rows = features[:20].rename(columns=str.strip)
    assert_the_models_own(
        cvc.explain_many(rows), rows, lambda rows: model.predict(rows.set_axis(features.columns, axis=1))
    )


@pytest.mark.parametrize("as_function", [False, True])
def test_a_model_of_the_clean_table_gets_clean_cells_from_a_padded_file(tmp_path, as_function):
    model, (path, _) = encoding().fit(APPLICANTS, GRANTED), saved(tmp_path, "words", ", ")
    cvc = TableCVC.load((lambda rows: model.predict_proba(rows)) if as_function else model, path)
    assert_the_models_own(cvc.explain_many(APPLICANTS[:20]), APPLICANTS[:20], model.predict)


def test_lightgbms_declared_codes_are_never_shortened_to_other_numbers(tmp_path):
    path, features = saved(tmp_path, "codes")
    model = LGBMClassifier(**LIGHTGBM).fit(features, GRANTED, categorical_feature=["job"])
    model.booster_.save_model(tmp_path / "model.txt")
    cvc = TableCVC.load(tmp_path / "model.txt", path)
    results = assert_the_models_own(cvc.explain_many(features[:20]), features[:20], model.predict)
    assert {found.row["job"] for found in results} == {*CODES.values()} & {found.row["job"] for found in results}
    assert cvc.columns["job"] == "4 categories: 10, 20, 30, ..."


@pytest.mark.parametrize(
    "make",
    [
        lambda: FrozenEstimator(XGBClassifier(n_estimators=20, missing=-999, n_jobs=1)),
        lambda: make_pipeline(SimpleImputer(missing_values=-999), logistic()),
    ],
    ids=["xgboost", "imputer"],
)
def test_a_marker_for_missing_values_is_no_quantity(make):
    features, model = NUMBERS.assign(debt=NUMBERS.debt.mask(NUMBERS.index % 4 == 0, -999)), make()
    getattr(model, "estimator", model).fit(features, GRANTED.mask(features.debt < 0, 0))
    cvc = TableCVC.load(model, features)
    explanations = list(cvc.explain_many(features[:20]))
    results = assert_the_models_own(explanations, features[:20], model.predict)
    assert all(change.new >= 0 for found in results for change in found.changes)
    assert explanations[0].row["debt"] == -999
    assert cvc.columns["debt"].endswith("-999 stands for a missing value")


def test_parquets_decimals_can_change_and_its_dates_stay_dates(tmp_path):
    days = [datetime.date(2020, 1, 1 + number % 5) for number in range(400)]
    table = pd.DataFrame({"amount": [Decimal(int(income)) / 100 for income in NUMBERS.income], "day": days})
    table.to_parquet(tmp_path / "train.parquet")

    def classify(rows):
        assert {*map(type, rows.amount), *map(type, rows.day)} == {Decimal, datetime.date}
        return [0.9 if amount > Decimal("0.5") else 0.1 for amount in rows.amount]

    explanation = TableCVC.load(classify, tmp_path / "train.parquet").explain({"amount": 0.2, "day": "2021-06-01"})
    assert explanation.counterfactuals[0].row == {"amount": 0.51, "day": "2021-06-01"}


@pytest.mark.parametrize("ends_in", [torch.nn.Identity(), torch.nn.Softmax(dim=1)])
def test_a_torch_module_gets_a_tensor_and_is_left_as_it_is(ends_in):
    layer = torch.nn.Linear(2, 2)
    layer.load_state_dict({"weight": torch.tensor([[0, 0], [0.05, -3]]), "bias": torch.tensor([0, -1.5])})
    module = torch.nn.Sequential(torch.nn.Dropout(), layer, ends_in)
    explanations = list(TableCVC.load(module, NUMBERS).explain_many(ROWS := NUMBERS[:10]))
    own = layer(torch.tensor(ROWS.to_numpy(np.float32))).softmax(dim=1)[:, 1].tolist()
    assert [each.probabilities["1"] for each in explanations] == pytest.approx(own, abs=1e-6)
    assert module.training
    with pytest.raises(UserError, match="takes numbers, but job has words"):
        TableCVC.load(module, APPLICANTS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["columns", "matrix", "matrix without names of classes"])
def test_an_onnx_export_is_explained_as_its_model(tmp_path, form):
    features = NUMBERS.astype(np.float32)
    if form == "columns":
        features = features.rename(columns={"income": "net income"}).assign(job=APPLICANTS.job)
    labels = np.array(["no", "yes"])[GRANTED] if form != "matrix without names of classes" else GRANTED
    model = (encoding() if form == "columns" else logistic()).fit(features, labels)
    sample = features[:1] if form == "columns" else features[:1].to_numpy(np.float32)
    exported = to_onnx(model, sample, options={"zipmap": "without" not in form})
    (tmp_path / "model.onnx").write_bytes(exported.SerializeToString())
    explanations = list(TableCVC.load(tmp_path / "model.onnx", features).explain_many(features[:10]))
    assert [list(each.probabilities.values()) for each in explanations] == pytest.approx(
        model.predict_proba(features[:10]), abs=1e-5
    )
    assert_the_models_own(explanations, features[:10], model.predict)


def test_a_file_without_a_header_takes_the_models_names_or_the_training_datas(tmp_path):
    NUMBERS.to_csv(bare := tmp_path / "bare.csv", header=False, index=False)
    NUMBERS.assign(label=GRANTED).to_csv(named := tmp_path / "named.csv", index=False)
    joblib.dump(model := logistic().fit(NUMBERS, GRANTED), tmp_path / "model.joblib")
    for training in (bare, named):
        out = tmp_path / training.stem
        flags = ["--train_data", training, "--input", bare, "--limit", 3, "--output", out]
        explain("table", "--classifier", tmp_path / "model.joblib", *flags)
        assert [each.row for each in load_results(out)] == NUMBERS[:3].to_dict("records")
    with pytest.raises(UserError, match="seems to have no header"):
        TableCVC.load(model.fit(NUMBERS.to_numpy(), GRANTED), bare)


def test_a_failure_names_the_bound_that_held_the_search_back():
    model = logistic().fit(NUMBERS, NUMBERS.income / 100 - 3 * NUMBERS.debt > -0.5)
    row = {"income": 50, "debt": 0.95}
    reason = TableCVC.load(model, NUMBERS, keep=["debt"], range={"income": (0, 400)}).explain(row).reason
    assert "(--keep)" in reason and 'range of "income" is cut to that of the training data' in reason
    reason = TableCVC.load(lambda rows: [0.1] * len(rows), NUMBERS, keep=["debt"]).explain(row).reason
    assert "--keep" not in reason and "gives to no row of the training data" in reason
