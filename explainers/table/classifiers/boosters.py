"""XGBoost's and LightGBM's own files, boosters and ways with categories."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datamodules.cells import cell
from datamodules.columns import Value, plain
from datamodules.feature_rows import RawRows
from datamodules.messages import UserError, first_line, log, require
from explainers.core.extras import import_extra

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
