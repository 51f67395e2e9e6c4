"""A results folder: its files, and whose run it holds."""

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
from lightning_modules.training.shared_files import locked, write_json, write_whole

REVISION = 2
"""Of the way in which records are made. A folder of revision 1 does not state it, and may explain another model than
the user's: one without its threshold, say, or with other spellings of its categories."""
_WAY_OUT = "Choose another --output, or delete that folder."


def read_mapping(path: Path, way_out: str, parse: Callable[[bytes], Any] = json.loads) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        content = parse(path.read_bytes()) if path.exists() else {}
    except (ValueError, yaml.YAMLError):
        content = None
    if not isinstance(content, dict):
        raise UserError(f"{path} is empty or damaged. {way_out}")
    return content


def refuse_overwriting(written: Iterable[Path], read: Iterable[Path], flag: str) -> None:
    present = [path for path in written if path.exists()]
    for source in read if present else ():
        for path in present:
            require(
                not (source.exists() and path.samefile(source)),
                f"{path} is the run's own input, and would be overwritten. Choose another {flag}.",
            )


class ResultsFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.journal = Journal(self.path)
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.json"
        self.audit = self.path / FIGURES_FILE
        self.judge = self.path / "judge.jsonl"
        self.report = self.path / "report.html"
        self.unfinished = self.path / ".unfinished"
        self.timing = self.path / "timing.json"
        self.identity = self.path / "run.json"
        """All that decides the records: the search's settings, and digests of the models and the input."""

    @property
    def own_files(self) -> list[Path]:
        return [self.identity, self.journal.path, self.config, self.report, self.metrics, self.timing]

    def read_identity(self) -> dict[str, Any]:
        """Empty for a folder that holds no run."""
        identity = read_mapping(self.identity, _WAY_OUT)
        if self.identity.exists():
            version = identity.get("format")
            require(
                isinstance(version, int) and "subcommand" in identity, f"{self.identity} is not a run's. {_WAY_OUT}"
            )
            self.require_known_format(version)
        return identity

    @property
    def revision(self) -> int:
        identity = self.read_identity()
        return identity.get("revision", 1) if identity else REVISION

    def refuse_resuming(self, cause: str) -> UserError:
        return UserError(
            f"{self.path} was begun by an earlier version, and cannot be resumed: {cause} Its records can still be "
            f"read, but they do not describe this --classifier. {_WAY_OUT}"
        )

    def read_run(self) -> dict[str, Any]:
        """The identity, of a folder that must have one."""
        require(self.identity.exists(), f"{self.path} lacks its {self.identity.name}. Copy the whole folder.")
        return self.read_identity()

    def require_known_format(self, version: Any) -> None:
        require(version <= FORMAT, f"{self.path} has format {version}; this version reads up to {FORMAT}. Upgrade.")

    def read_config(self) -> dict[str, Any]:
        return read_mapping(self.config, "Delete it, and the run's command writes it anew.", yaml.safe_load)

    def read_metrics(self) -> dict[str, Any]:
        return read_mapping(self.metrics, "Delete it, or run evaluate again.")

    def read_timing(self) -> dict[str, float]:
        return read_mapping(self.timing, "Delete it.")

    def add_timing(self, spent: Iterable[Mapping[str, float]]) -> None:
        """Times are kept apart from the records, so that two runs' records are the same."""
        total = Counter(self.read_timing())
        for times in spent:
            total.update(times)
        if total:
            write_json(self.timing, total)

    def refuse_another_run(self, identity: Mapping[str, Any], earlier: Mapping[str, Any], afresh: bool = False) -> None:
        """Compares the entries given, so it can be called early with those that are known.

        `earlier` has the value of each setting for a run that was stored before the setting existed. A run that starts
        `afresh` keeps no answer, so its black box may answer otherwise by now.
        """
        require(not self.path.is_file(), f"--output {self.path} is a file. Name a folder.")
        before = self.read_identity()
        if not before:
            taken = [path.name for path in self.own_files if path.exists()]
            require(not taken, f"{self.path} has a {listed(taken)} that would be overwritten. {_WAY_OUT}")
            return
        maker = before["subcommand"]
        require(maker == identity["subcommand"], f"{self.path} holds the results of explain.py {maker}. {_WAY_OUT}")
        before = json.loads(json.dumps({name: earlier[name] for name in identity.keys() & earlier})) | before
        changed = [f"--{name}" for name in differences(before, identity, compare_answers=not afresh)]
        doubt = (
            " If you have changed nothing, the earlier version that began this run gave the model its inputs in "
            "another form, and the stored predictions are not the model's own."
        ) * (self.revision == 1 and {*changed} <= {"--classifier", "--train_data", "--input"} and "labels" in identity)
        require(
            not changed, f"{self.path} holds the results of a run with another {listed(changed)}.{doubt} {_WAY_OUT}"
        )

    @contextmanager
    def claimed(
        self, identity: Mapping[str, Any], earlier: Mapping[str, Any], config: str, afresh: str | None = None
    ) -> Iterator[None]:
        """The folder, locked for this run. With a reason to start `afresh`, its records are dropped."""
        with locked(self.path, "--output"):
            self.refuse_another_run(identity, earlier, bool(afresh))
            if afresh and self.identity.exists():
                log.info("%s So the records in %s are replaced.", afresh, self.path)
                self.journal.clear()
                for derived in (self.audit, self.metrics, self.report, self.judge):
                    derived.unlink(missing_ok=True)
            if afresh or not self.identity.exists():
                write_json(self.identity, {"format": FORMAT, "revision": REVISION, **identity})
            write_whole(self.config, config)
            yield
