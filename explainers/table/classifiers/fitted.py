"""What a booster or an estimator knows about its columns, also inside pipelines, searches and calibrators."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

from datamodules.files.cells import cell
from datamodules.messages import UserError, first_line, log, require
from datamodules.tabular.columns import Value, json_value
from datamodules.tabular.rows import RawRows
from explainers.core.plugins import import_extra, is_a

Estimator: TypeAlias = Any
"""A fitted model, transformer or booster of any library. Its attributes depend on its class, so they are probed."""

SUFFIXES = {".json": "xgboost", ".ubj": "xgboost", ".txt": "lightgbm"}


def load_booster(path: Path, flag: str) -> object:
    """The XGBoost or LightGBM booster in a file, whose suffix tells the library."""
    name = SUFFIXES[path.suffix.lower()]
    library = import_extra(name, name, f"A {path.suffix} model")
    try:
        return library.Booster(model_file=str(path))
    except Exception as error:  # Each library raises its own type of error.
        raise UserError(f"{flag} {path} is not a model that {name} saved ({first_line(error)[:200]}).") from None


def _library(model: object) -> str | None:
    """The name of the boosting library that a model's class comes from, or None for any other model."""
    packages = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    return next((package for package in packages if package in SUFFIXES.values()), None)


def is_regressor(model: Estimator) -> bool:
    """Whether a model, or the `predict` method of one, says that it predicts a number."""
    model = getattr(model, "__self__", model) if getattr(model, "__name__", "") == "predict" else model
    if hasattr(model, "predict_proba") or not hasattr(model, "predict"):
        return False
    if (boosted := BoosterAdapter.of(model)) and boosted.booster is model:
        return boosted.is_regressor
    tags = model.__sklearn_tags__() if hasattr(model, "__sklearn_tags__") else None
    return "regressor" in (getattr(tags, "estimator_type", None), getattr(model, "_estimator_type", None))


class BoosterAdapter:
    """One interface to the boosters of XGBoost and LightGBM, and to the estimators that wrap them."""

    def __init__(self, model: Estimator) -> None:
        self.model, self.is_xgboost = model, _library(model) == "xgboost"
        self.booster: Estimator = (
            model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster_", model)
        )

    @classmethod
    def of(cls, model: object) -> "BoosterAdapter | None":
        """The adapter for a model, or None if it comes from neither library."""
        return cls(model) if _library(model) else None

    @property
    def width(self) -> int:
        return int(self.booster.num_features() if self.is_xgboost else self.booster.num_feature())

    @property
    def _settings(self) -> str:
        return str(self.booster.save_config() if self.is_xgboost else self.booster.params.get("objective"))

    @property
    def is_regressor(self) -> bool:
        objectives = r'"reg:(?!logistic)|"count:|^(regression|huber|fair|poisson|quantile|mape|gamma|tweedie)'
        return re.search(objectives, self._settings) is not None

    def source(self, was_saved: bool) -> object:
        """The estimator if there is one, or else a function from rows to the booster's predictions.

        A saved XGBoost model stops at its best iteration, as the `XGBClassifier` that saved it does.
        """
        if self.model is not self.booster:
            return self.model
        require(
            '"multi:softmax"' not in self._settings,
            "The booster gives no probabilities. Train it with a logistic or softprob objective.",
        )
        if not self.is_xgboost:
            return lambda rows: self.booster.predict(rows)
        rounds = int(self.booster.attr("best_iteration") or -1) + 1
        if not was_saved and 0 < rounds < self.booster.num_boosted_rounds():
            log.warning(
                "A booster's own predict uses all its trees. For its best iteration, give booster[:%d].", rounds
            )
        return lambda rows: self.booster.inplace_predict(rows, iteration_range=(0, rounds * was_saved))

    def feature_names(self, header: Sequence[str]) -> list[str] | None:
        """The columns that the booster takes, or None if it was trained on an array.

        LightGBM has put underscores for spaces, so its names are matched back to the header.
        """
        if self.is_xgboost:
            return self.booster.feature_names
        spellings, names = {re.sub(r"\s", "_", name): name for name in header}, self.booster.feature_name()
        if names[0] == "Column_0":
            return None
        return [spellings.get(name) or spellings.get(name.strip("_"), name) for name in names]

    def categorical(self, names: Sequence[str], table: RawRows) -> tuple[dict[str, list[Value] | None], set[str]]:
        """The categories of each categorical column among `names`, and the columns that had the category dtype."""
        if not names:
            return {}, set()
        if self.is_xgboost:
            with_dtype = {
                name for name, kind in zip(names, self.booster.feature_types or (), strict=False) if kind == "c"
            }
            return dict.fromkeys(with_dtype), with_dtype
        settings = self.booster.params
        declared = settings.get("categorical_column") or settings.get("categorical_feature") or ()
        categories: dict[str, list[Value] | None] = {names[index]: None for index in declared if isinstance(index, int)}
        # LightGBM keeps the categories of each column that had their dtype, in order, but not the columns' names.
        category_lists = [list(map(json_value, values)) for values in self.booster.pandas_categorical or ()]
        spellings = {name: table.spellings_in(name) for name in names} if category_lists else {}
        with_dtype, remaining = set(), list(names)
        for number, values in enumerate(category_lists):
            wanted = {cell(value).strip() for value in values}
            name = max(
                remaining[: len(remaining) - (len(category_lists) - number - 1)],
                key=lambda name: (
                    len(wanted & spellings[name]) / len(wanted | spellings[name] | {""}),
                    name in categories,
                ),
            )
            categories[name], remaining = values, remaining[remaining.index(name) + 1 :]
            with_dtype.add(name)
        return categories, with_dtype


@dataclass
class ColumnFacts:
    """What a model knows about its columns, under the names that the table gives them."""

    categories: dict[str, list[Value] | None] = field(default_factory=dict)
    """The categories on which each categorical column was fitted, or None if the model does not keep them."""
    markers: dict[str, float] = field(default_factory=dict)
    """The number that the model reads as a missing value, for each column that has one."""
    category_dtypes: set[str] = field(default_factory=set)
    """The columns that the model needs in pandas' category dtype."""


def _wrapped(model: Estimator) -> list[Estimator]:
    """The fitted models to which a wrapper hands its input unchanged."""
    if hasattr(model, "best_estimator_"):
        return [model.best_estimator_]
    if is_a(model, "FrozenEstimator"):
        return [model.estimator]
    if is_a(model, "BaseThresholdClassifier") or is_a(model, "SelfTrainingClassifier"):
        return [getattr(model, "estimator_", model.estimator)]
    if is_a(model, "Pipeline"):
        return _steps(model)[:1]
    if is_a(model, "FeatureUnion"):
        return [step for _, step in model.transformer_list]
    if any(
        is_a(model, name) for name in ("_BaseHeterogeneousEnsemble", "OneVsRestClassifier", "MultiOutputClassifier")
    ):
        return list(model.estimators_)
    return [fold.estimator for fold in getattr(model, "calibrated_classifiers_", ())]


def _steps(pipeline: Estimator) -> list[Estimator]:
    """The steps of a pipeline that are not skipped."""
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def models_given_the_table(model: Estimator) -> Iterator[Estimator]:
    """The model, and each model inside it that is given the very same table."""
    yield model
    for inner in _wrapped(model):
        yield from models_given_the_table(inner)


def feature_names(model: Estimator, header: Sequence[str]) -> list[str] | None:
    """The columns that a model takes, in its order, or None if it was fitted on an array."""
    models = list(models_given_the_table(model))
    # A booster is asked first, because the wrappers around LightGBM repeat its altered spelling of the names.
    for boosted in filter(None, map(BoosterAdapter.of, models)):
        return boosted.feature_names(header)
    return next(filter(None, map(_own_names, models)), None)


def _own_names(model: object) -> list[str] | None:
    names = getattr(model, "feature_names_" if is_a(model, "CatBoost") else "feature_names_in_", None)
    if names is None or (is_a(model, "CatBoost") and names == [str(index) for index in range(len(names))]):
        return None
    return list(map(str, names))


def column_facts(model: Estimator, columns: Sequence[str], table: RawRows) -> ColumnFacts:
    """What a model and its parts know about `columns`, which are the table's columns in the model's order."""
    facts = ColumnFacts()
    for part, names, is_direct in _parts(model, columns, is_direct=True):
        if is_a(part, "CatBoost"):
            facts.categories |= {names[index]: None for index in part.get_cat_feature_indices() if names}
        elif boosted := BoosterAdapter.of(part):
            categories, dtypes = boosted.categorical(names, table)
            facts.categories |= categories
            facts.category_dtypes |= dtypes if is_direct else set()
        elif is_a(part, "BaseHistGradientBoosting") and part.is_categorical_ is not None:
            facts.categories |= {
                name: None for name, is_categorical in zip(names, part.is_categorical_, strict=False) if is_categorical
            }
        elif is_direct and len(names) == len(getattr(part, "categories_", ())):
            for name, values in zip(names, getattr(part, "categories_", ()), strict=True):
                facts.categories[name] = [
                    *dict.fromkeys([*(facts.categories.get(name) or ()), *map(json_value, values)])
                ]
        marker = getattr(part, "missing_values", getattr(part, "missing", None))
        # Behind an encoder, a 0 that counts as missing is only the empty cell of a sparse matrix.
        if isinstance(marker, Real) and marker == marker and (is_direct or marker != 0):
            facts.markers |= dict.fromkeys(names or columns, float(marker))
    facts.categories = {name: values for name, values in facts.categories.items() if name in columns}
    return facts


def _parts(model: Estimator, names: Sequence[str], is_direct: bool) -> Iterator[tuple[Estimator, Sequence[str], bool]]:
    """Each part of a model, the names of the columns that it is given, and whether those are the table's own cells.

    A part behind a transformer is known to get one of the table's columns only if it knows that column by name.
    """
    if not is_direct and not names:
        names = feature_names(model, ()) or ()
    yield model, names, is_direct
    if is_a(model, "Pipeline"):
        for step in _steps(model):
            yield from _parts(step, names, is_direct)
            if not (is_a(step, "SimpleImputer") and len(step.get_feature_names_out()) == len(names)):
                names, is_direct = (), False
    elif is_a(model, "ColumnTransformer"):
        for name, step, _ in model.transformers_:
            indices = model._transformer_to_input_indices.get(name, ()) if names else ()
            if indices:
                yield from _parts(step, [names[index] for index in indices], is_direct)
    else:
        for inner in _wrapped(model):
            yield from _parts(inner, names, is_direct)
