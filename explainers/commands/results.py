"""A results folder: records written as they finish, and a run that goes on where it stopped."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from datamodules.messages import UserError, listed, require
from explainers.core.records import FORMAT, Explanation
from lightning_modules.locks import locked

Written = TypeVar("Written", bound=Explanation)

_WAY_OUT = "Choose another --output, or delete that folder."


def digest(parts: Iterable[bytes | memoryview]) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part).digest())
    return total.hexdigest()[:16]


def weights_digest(model: Any) -> str:
    return digest(weights.detach().cpu().numpy().tobytes() for weights in model.state_dict().values())


def write_json(path: Path, content: Any) -> None:
    """Whole or not at all."""
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")
    draft.replace(path)


def _same(one: Any, other: Any) -> bool:
    """A black box is known by its answers, which other hardware rounds in other ways."""
    if isinstance(one, dict) and isinstance(other, dict) and one.get("function") == other.get("function"):
        return all(abs(a - b) < 1e-3 for a, b in zip(one["answers"], other["answers"], strict=False))
    return bool(one == other)


class ResultsFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.records = self.path / "explanations.jsonl"
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.json"
        self.timing = self.path / "timing.json"
        self.identity = self.path / "run.json"
        """All that decides the records: the search's settings, and digests of the models and the input."""

    def read_identity(self) -> dict[str, Any]:
        try:
            identity = json.loads(self.identity.read_bytes())
            version, _ = int(identity["format"]), identity["subcommand"]
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{self.identity} is damaged, or is not a run's. {_WAY_OUT}") from None
        require(version <= FORMAT, f"{self.path} has format {version}; this version reads up to {FORMAT}. Upgrade.")
        return identity

    def refuse_another_run(self, identity: Mapping[str, Any]) -> None:
        """Compares the entries given, so it can be called early with those that are known."""
        require(not self.path.is_file(), f"--output {self.path} is a file. Name a folder.")
        if not self.identity.exists():
            taken = [path.name for path in (self.records, self.config) if path.exists()]
            require(not taken, f"{self.path} has a {listed(taken)} that would be overwritten. {_WAY_OUT}")
            return
        before = self.read_identity()
        now = json.loads(json.dumps({"format": FORMAT, **identity}))
        kind = before.get("subcommand")
        require(kind == now["subcommand"], f"{self.path} holds the results of explain.py {kind}. {_WAY_OUT}")
        changed = [f"--{name}" for name, value in now.items() if not _same(before.get(name, value), value)]
        require(not changed, f"{self.path} holds the results of a run with another {listed(changed)}. {_WAY_OUT}")

    @contextmanager
    def claimed(self, identity: Mapping[str, Any], config: str) -> Iterator[None]:
        with locked(self.path, "--output"):
            self.refuse_another_run(identity)
            if not self.identity.exists():
                write_json(self.identity, {"format": FORMAT, **identity})
            self.config.write_text(config, encoding="utf-8", errors="backslashreplace")
            yield

    def drop_torn_line(self) -> None:
        self.records.touch()
        with self.records.open("r+b") as file:
            file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))

    def finished(self) -> Iterator[dict[str, Any]]:
        with self.records.open("rb") as file:
            for number, line in enumerate(file, start=1):
                if line.endswith(b"\n"):
                    try:
                        yield json.loads(line)
                    except ValueError:
                        raise UserError(f"{self.records} is damaged at line {number}. Delete from there on.") from None

    def read_timing(self) -> dict[str, float]:
        return json.loads(self.timing.read_bytes()) if self.timing.exists() else {}

    def add_timing(self, spent: Mapping[str, float]) -> None:
        """Times are kept apart from the records, so that two runs' records are the same."""
        before = self.read_timing()
        write_json(self.timing, {name: before.get(name, 0) + value for name, value in spent.items()})

    def written(self, explanations: Iterable[Written]) -> Iterator[Written]:
        """Passes each explanation on, once it is in the file."""
        # A lone surrogate has no UTF-8 form; its backslash form is also its JSON escape.
        with self.records.open("a", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            for explanation in explanations:
                file.write(explanation.to_json() + "\n")
                file.flush()
                yield explanation
