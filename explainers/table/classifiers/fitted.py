"""What a fitted model knows about its columns, looked for inside its pipelines, searches and calibrators."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from datamodules.columns import Value, plain
from datamodules.feature_rows import RawRows
from explainers.core.extras import is_a
from explainers.table.classifiers.boosters import Boosted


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
