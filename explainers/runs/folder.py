"""A results folder: its files, and the check that it holds the run which is being resumed."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from datamodules.messages import UserError, listed, log, require
from explainers.audit.summary import FIGURES_FILE
from explainers.core.identity import differences
from explainers.core.records import FORMAT
from explainers.runs.journal import Journal
from lightning_modules.training.shared_files import locked, write_atomically, write_json

REVISION = 2
"""The version of the way in which records are made. A folder of revision 1 does not state its revision. Its records may
describe a model that differs from the user's: one without its threshold, say, or with other spellings of categories."""
_WAY_OUT = "Choose another --output, or delete that folder."


def read_mapping(path: Path, way_out: str, parse: Callable[[bytes], object] = json.loads) -> dict[str, Any]:
    """The mapping in a JSON or YAML file, or an empty one if there is no such file.

    `way_out` tells the user what to do if the file is damaged.
    """
    try:
        content = parse(path.read_bytes()) if path.exists() else {}
    except (ValueError, yaml.YAMLError):
        content = None
    if not isinstance(content, dict):
        raise UserError(f"{path} is empty or damaged. {way_out}")
    return content


def refuse_overwriting(written: Iterable[Path], read: Iterable[Path], flag: str) -> None:
    """Raise a `UserError` if a file that is about to be written is one that the run read."""
    existing = [path for path in written if path.exists()]
    for source in read if existing else ():
        for path in existing:
            require(
                not (source.exists() and path.samefile(source)),
                f"{path} is the run's own input, and would be overwritten. Choose another {flag}.",
            )


class ResultsFolder:
    """The files that a run writes to its --output."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.journal = Journal(self.path)
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.json"
        self.audit = self.path / FIGURES_FILE
        self.judge = self.path / "judge.jsonl"
        self.precedents = self.path / "precedents.jsonl"
        self.precedents_summary = self.path / "precedents.json"
        self.precedent_images = self.path / "precedent_images"
        self.suspects = self.path / "suspects.csv"
        self.baseline = self.path / "baseline_records"
        """The folder with a copy of the records of an audit's --baseline, from which its report can be rebuilt."""
        self.answers = self.path / "answers"
        self.report = self.path / "report.html"
        self.unfinished = self.path / ".unfinished"
        self.timing = self.path / "timing.json"
        self.identity = self.path / "run.json"
        """The file of all that determines the records: the search's settings, and digests of models and input."""

    @property
    def run_files(self) -> list[Path]:
        """The files that a new run in this folder would overwrite."""
        return [self.identity, self.journal.path, self.config, self.report, self.metrics, self.timing]

    def read_identity(self) -> dict[str, Any]:
        """The content of run.json, which is empty if the folder holds no run."""
        identity = read_mapping(self.identity, _WAY_OUT)
        if self.identity.exists():
            version = identity.get("format")
            require(
                isinstance(version, int) and "subcommand" in identity, f"{self.identity} is not a run's. {_WAY_OUT}"
            )
            self.require_known_format(identity["format"])
        return identity

    @property
    def revision(self) -> int:
        """The `REVISION` with which the folder's run began. A folder without a run has the current one."""
        identity = self.read_identity()
        return identity.get("revision", 1) if identity else REVISION

    def cannot_resume_error(self, cause: str) -> UserError:
        return UserError(
            f"{self.path} was begun by an earlier version, and cannot be resumed: {cause} Its records can still be "
            f"read, but they do not describe this --classifier. {_WAY_OUT}"
        )

    def read_run(self) -> dict[str, Any]:
        """The content of run.json. Unlike `read_identity`, this raises a `UserError` if the file is missing."""
        require(self.identity.exists(), f"{self.path} lacks its {self.identity.name}. Copy the whole folder.")
        return self.read_identity()

    def require_known_format(self, version: int) -> None:
        require(version <= FORMAT, f"{self.path} has format {version}; this version reads up to {FORMAT}. Upgrade.")

    def read_config(self) -> dict[str, Any]:
        return read_mapping(self.config, "Delete it, and the run's command writes it anew.", yaml.safe_load)

    def read_metrics(self) -> dict[str, Any]:
        return read_mapping(self.metrics, "Delete it, or run evaluate again.")

    def read_timing(self) -> dict[str, float]:
        return read_mapping(self.timing, "Delete it.")

    def add_timing(self, timings: Iterable[Mapping[str, float]]) -> None:
        """Add the processes' times to timing.json. Records hold no times, so that two runs' records are equal."""
        total = Counter(self.read_timing())
        for times in timings:
            total.update(times)
        if total:
            write_json(self.timing, total)

    def refuse_another_run(
        self, identity: Mapping[str, object], legacy_values: Mapping[str, object], restart: bool = False
    ) -> None:
        """Raise a `UserError` if the folder holds a run with another identity, or files that would be overwritten.

        Only the given entries of `identity` are compared, so this can be called early with those that are known.
        `legacy_values` has the value of each setting for a run that was stored before the setting existed. A run that
        will `restart` keeps no stored answer, so it does not matter if its black box now answers differently.
        """
        require(not self.path.is_file(), f"--output {self.path} is a file. Name a folder.")
        stored = self.read_identity()
        if not stored:
            taken = [path.name for path in self.run_files if path.exists()]
            require(not taken, f"{self.path} has a {listed(taken)} that would be overwritten. {_WAY_OUT}")
            return
        subcommand = stored["subcommand"]
        require(
            subcommand == identity["subcommand"],
            f"{self.path} holds the results of explain.py {subcommand}. {_WAY_OUT}",
        )
        stored = (
            json.loads(json.dumps({name: legacy_values[name] for name in identity.keys() & legacy_values})) | stored
        )
        changed = [f"--{name}" for name in differences(stored, identity, compare_answers=not restart)]
        hint = (
            " If you have changed nothing, the earlier version that began this run gave the model its inputs in "
            "another form, and the stored predictions are not the model's own."
        ) * (self.revision == 1 and {*changed} <= {"--classifier", "--train_data", "--input"} and "labels" in identity)
        require(not changed, f"{self.path} holds the results of a run with another {listed(changed)}.{hint} {_WAY_OUT}")

    @contextmanager
    def locked_for_run(
        self,
        identity: Mapping[str, object],
        legacy_values: Mapping[str, object],
        config: str,
        restart_reason: str | None = None,
    ) -> Iterator[None]:
        """Lock the folder for this run, and write its identity and config. A `restart_reason` deletes its records."""
        with locked(self.path, "--output"):
            self.refuse_another_run(identity, legacy_values, bool(restart_reason))
            if self.identity.exists():
                Journal(self.baseline).clear()
            if restart_reason and self.identity.exists():
                log.info("%s So the records in %s are replaced.", restart_reason, self.path)
                self.journal.clear()
                of_precedents = (self.precedents_summary, self.precedents)
                for derived in (
                    self.audit,
                    self.metrics,
                    self.report,
                    self.judge,
                    *of_precedents,
                    *self.answers.glob("*.jsonl"),
                ):
                    derived.unlink(missing_ok=True)
            if restart_reason or not self.identity.exists():
                write_json(self.identity, {"format": FORMAT, "revision": REVISION, **identity})
            write_atomically(self.config, config)
            yield
