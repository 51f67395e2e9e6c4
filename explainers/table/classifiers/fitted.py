"""What a booster or an estimator knows about its columns, also inside pipelines, searches and calibrators."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

from datamodules.files.cells import cell
from datamodules.messages import UserError, first_line, log, require
from datamodules.tabular.columns import Value, plain
from datamodules.tabular.rows import RawRows
from explainers.core.plugins import import_extra, is_a

SUFFIXES = {".json": "xgboost", ".ubj": "xgboost", ".txt": "lightgbm"}


def load_booster(path: Path, flag: str) -> Any:
    name = SUFFIXES[path.suffix.lower()]
    library = import_extra(name, name, f"A {path.suffix} model")
    try:
        return library.Booster(model_file=str(path))
    except Exception as error:  # Each library has its own.
        raise UserError(f"{flag} {path} is not a model that {name} saved ({first_line(error)[:200]}).") from None


def _library(model: Any) -> str | None:
    homes = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    return next((home for home in homes if home in SUFFIXES.values()), None)


class Boosted:
    """A booster, or the estimator around one."""

    def __init__(self, model: Any) -> None:
        self.model, self.is_xgboost = model, _library(model) == "xgboost"
        self.booster = model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster_", model)

    @classmethod
    def of(cls, model: Any) -> "Boosted | None":
        return cls(model) if _library(model) else None

    @property
    def width(self) -> int:
        return int(self.booster.num_features() if self.is_xgboost else self.booster.num_feature())

    def source(self, was_saved: bool) -> Any:
        """An estimator, or a function to probabilities.

        A saved XGBoost model stops at its best iteration, as the `XGBClassifier` that saved it does.
        """
        if self.model is not self.booster:
            return self.model
        settings = self.booster.save_config() if self.is_xgboost else str(self.booster.params.get("objective"))
        require(
            not re.search(r'"multi:softmax"|"reg:(?!logistic)|^regression', settings),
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
        """None if it was trained on an array. LightGBM has put underscores for spaces."""
        if self.is_xgboost:
            return self.booster.feature_names
        spellings, names = {re.sub(r"\s", "_", name): name for name in header}, self.booster.feature_name()
        if names[0] == "Column_0":
            return None
        return [spellings.get(name) or spellings.get(name.strip("_"), name) for name in names]

    def categorical(self, names: Sequence[str], table: RawRows) -> tuple[dict[str, list[Value] | None], set[str]]:
        """Among the columns with these `names`, each categorical one's categories, and those that had that dtype."""
        if not names:
            return {}, set()
        if self.is_xgboost:
            typed = {name for name, kind in zip(names, self.booster.feature_types or (), strict=False) if kind == "c"}
            return dict.fromkeys(typed), typed
        settings = self.booster.params
        declared = settings.get("categorical_column") or settings.get("categorical_feature") or ()
        categories: dict[str, list[Value] | None] = {names[at]: None for at in declared if isinstance(at, int)}
        # LightGBM keeps the categories of each column that had their dtype, in order, but not the columns' names.
        lists = [list(map(plain, values)) for values in self.booster.pandas_categorical or ()]
        found = {name: table.spellings_in(name) for name in names} if lists else {}
        typed, left = set(), list(names)
        for number, values in enumerate(lists):
            wanted = {cell(value).strip() for value in values}
            name = max(
                left[: len(left) - (len(lists) - number - 1)],
                key=lambda name: (len(wanted & found[name]) / len(wanted | found[name] | {""}), name in categories),
            )
            categories[name], left = values, left[left.index(name) + 1 :]
            typed.add(name)
        return categories, typed


@dataclass
class ColumnFacts:
    """By the names that the table gives the columns."""

    categories: dict[str, list[Value] | None] = field(default_factory=dict)
    """For each column that it takes as categories, those that it was fitted on, or None if it does not keep them."""
    markers: dict[str, float] = field(default_factory=dict)
    """For each column, a number that it takes for a missing value."""
    category_dtypes: set[str] = field(default_factory=set)
    """The columns that it needs in pandas' category dtype."""


def _wrapped(model: Any) -> list[Any]:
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


def _steps(pipeline: Any) -> list[Any]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def receivers(model: Any) -> Iterator[Any]:
    """The model, and each model inside it that is given the very same table."""
    yield model
    for inner in _wrapped(model):
        yield from receivers(inner)


def feature_names(model: Any, header: Sequence[str]) -> list[str] | None:
    """The columns that a model takes, in its order. None if it was fitted on an array."""
    every = list(receivers(model))
    for boosted in filter(None, map(Boosted.of, every)):  # LightGBM's wrappers repeat its own spelling of the names.
        return boosted.feature_names(header)
    return next(filter(None, map(_own_names, every)), None)


def _own_names(model: Any) -> list[str] | None:
    names = getattr(model, "feature_names_" if is_a(model, "CatBoost") else "feature_names_in_", None)
    if names is None or (is_a(model, "CatBoost") and names == [str(place) for place in range(len(names))]):
        return None
    return list(map(str, names))


def column_facts(model: Any, columns: Sequence[str], table: RawRows) -> ColumnFacts:
    """`columns` are those of the `table` that the model is given, in that order."""
    facts = ColumnFacts()
    for part, names, is_direct in _parts(model, columns, is_direct=True):
        if is_a(part, "CatBoost"):
            facts.categories |= {names[place]: None for place in part.get_cat_feature_indices() if names}
        elif boosted := Boosted.of(part):
            categories, dtypes = boosted.categorical(names, table)
            facts.categories |= categories
            facts.category_dtypes |= dtypes if is_direct else set()
        elif is_a(part, "BaseHistGradientBoosting") and part.is_categorical_ is not None:
            facts.categories |= {
                name: None for name, is_one in zip(names, part.is_categorical_, strict=False) if is_one
            }
        elif is_direct and len(names) == len(getattr(part, "categories_", ())):
            for name, values in zip(names, getattr(part, "categories_", ()), strict=True):
                facts.categories[name] = [*dict.fromkeys([*(facts.categories.get(name) or ()), *map(plain, values)])]
        marker = getattr(part, "missing_values", getattr(part, "missing", None))
        # Behind an encoder, a 0 that counts as missing is only the empty cell of a sparse matrix.
        if isinstance(marker, Real) and marker == marker and (is_direct or marker != 0):
            facts.markers |= dict.fromkeys(names or columns, float(marker))
    facts.categories = {name: values for name, values in facts.categories.items() if name in columns}
    return facts


def _parts(model: Any, names: Sequence[str], is_direct: bool) -> Iterator[tuple[Any, Sequence[str], bool]]:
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
            places = model._transformer_to_input_indices.get(name, ()) if names else ()
            if places:
                yield from _parts(step, [names[place] for place in places], is_direct)
    else:
        for inner in _wrapped(model):
            yield from _parts(inner, names, is_direct)
