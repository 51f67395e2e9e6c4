"""Support for cluster jobs: the processes that a launcher started, and the signals that end a job."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from datamodules.messages import log, require

Item = TypeVar("Item")

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGUSR1", "SIGTERM") if hasattr(signal, name)]


def _in_interactive_srun_shell() -> bool:
    """Return whether this command was typed into the shell of `srun --pty bash`.

    That shell is the step's first task, and the other tasks run nothing. An `srun` within the shell hands the shell's
    variables on, so they do not tell. But a first task leads its process group, whereas a shell gives each command a
    new group.
    """
    is_first_task_with_terminal = "SLURM_PTY_PORT" in os.environ and os.environ.get("SLURM_PROCID") == "0"
    return is_first_task_with_terminal and os.environ.get("SLURM_TASK_PID") != str(os.getpgrp())


def launched_processes() -> int:
    """Return the number of processes that torchrun or srun started.

    A batch script's own SLURM_NTASKS does not tell, because it counts the tasks that the script may start.
    """
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return int(os.environ.get("WORLD_SIZE", 1))
    return 1 if _in_interactive_srun_shell() else int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def check_launch(devices: int, nodes: int, flag: str) -> None:
    """Raise a `UserError` unless the number of launched processes fits the devices and nodes in the flags.

    If the flags asked for fewer, each process would take itself for the first. If they asked for more, the processes
    would wait for ever.
    """
    require(
        launched_processes() in (1, devices * nodes),
        f"{launched_processes()} processes were started, but {flag}devices {devices} on {flag}num_nodes {nodes} make "
        f"{devices * nodes}. Set {flag}devices to the processes on a node, and {flag}num_nodes to the nodes.",
    )
    require(
        nodes == 1 or launched_processes() > 1 or "NODE_RANK" in os.environ or "SLURM_NTASKS" not in os.environ,
        f"{flag}num_nodes {nodes} needs a process on each node. Start the command with srun or torchrun.",
    )


def environment_plugins() -> list[Any]:
    """Return the Lightning plug-in that says who starts a SLURM job's processes, or none outside SLURM or in torchrun.

    If srun started several tasks, those are the processes. Otherwise Lightning starts them itself.
    """
    if "SLURM_NTASKS" not in os.environ or "TORCHELASTIC_RUN_ID" in os.environ:
        return []
    from pytorch_lightning.plugins.environments import LightningEnvironment

    from lightning_modules.training.environments import StepEnvironment

    return [StepEnvironment() if launched_processes() > 1 else LightningEnvironment()]


class _Interrupted(BaseException):
    """Raised by a stop signal to abandon work. It is not an `Exception`, which a user's classifier might catch."""


class StopSignal:
    """Notes SIGUSR1 and SIGTERM, so that the work can stop where it is safe to."""

    def __init__(self, pass_on: Callable[[int], None] = lambda _: None) -> None:
        """`pass_on` is called with the first signal's number."""
        self.number, self._pass_on = 0, pass_on
        self._may_interrupt = False

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Note stop signals within this context, and restore the previous handlers afterwards."""
        previous = self.watch()
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def watch(self) -> dict[int, Any]:
        """Install the signal handlers, and return those that they replace. Outside the main thread, do nothing."""
        if threading.current_thread() is not threading.main_thread():
            return {}
        return {number: signal.signal(number, self._note) for number in _STOP_SIGNALS}

    def until_signalled(self, items: Iterator[Item]) -> Iterator[Item]:
        """Yield the items until a stop signal arrives.

        A signal interrupts the making of an item, which can take minutes, but never the caller's use of one.
        """
        try:
            self._may_interrupt = True
            if not self.number:
                for item in items:
                    self._may_interrupt = False
                    yield item
                    self._may_interrupt = True
                    if self.number:
                        break
        except _Interrupted:
            pass
        finally:
            self._may_interrupt = False

    def _note(self, number: int, _frame: object) -> None:
        if not self.number:
            self.number = number
            self._pass_on(number)
        if self._may_interrupt:
            self._may_interrupt = False
            raise _Interrupted


def requeue_if_asked(number: int) -> None:
    """Requeue the SLURM job, unless the signal was SIGTERM. The first process calls this once the work is saved.

    SIGTERM means that the job was cancelled, or that SLURM is requeueing it itself.
    """
    job = os.environ.get("SLURM_JOB_ID")
    if number == signal.SIGTERM or job is None:
        log.info("Stopped by %s. The same command goes on from here.", signal.Signals(number).name)
        return
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        job = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    log.info("The work is saved. Requeueing job %s.", job)
    try:
        subprocess.run(["scontrol", "requeue", job], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        log.error("The job was not requeued (%s). Submit it again, and it goes on from here.", error)


def exit_as_signalled(number: int) -> NoReturn:
    """Exit with the status of a process that the signal ended. After 0, a batch script would go on to its next step."""
    raise SystemExit(128 + number)
