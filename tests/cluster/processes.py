"""Commands in processes of their own, with a launcher's variables. They are forked with torch imported already."""

import multiprocessing
import os
import resource
import socket
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests import commands

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        __name__,
        "datasets",
        "sentence_transformers",
        "explainers.image.explainer",
        "explainers.text.tigtec",
        "torch._dynamo",
    ]
)


@dataclass
class Ended:
    status: int
    output: str


def _run(command, arguments, variables, log, file_limit):
    import torch

    torch.set_num_threads(1)
    os.environ.update(variables)
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    getattr(commands, command)(*arguments)
    sys.stdout.flush()


def torchrun(rank, size, nodes):
    local = size // nodes
    return {
        "TORCHELASTIC_RUN_ID": "test",
        "RANK": rank,
        "WORLD_SIZE": size,
        "LOCAL_RANK": rank % local,
        "LOCAL_WORLD_SIZE": local,
        "GROUP_RANK": rank // local,
    }


def srun(rank, size, nodes):
    local = size // nodes
    names = {"JOB_ID": 77, "JOB_NAME": "test", "NTASKS": size, "STEP_NUM_TASKS": size, "NTASKS_PER_NODE": local}
    names |= {"NNODES": nodes, "PROCID": rank, "LOCALID": rank % local, "NODEID": rank // local}
    return {f"SLURM_{name}": value for name, value in names.items()}


def batch_script(rank, size, nodes):
    """Of a job with two tasks, which no srun has started."""
    names = {"JOB_ID": 77, "JOB_NAME": "job.sh", "NTASKS": 2, "NTASKS_PER_NODE": 2, "NNODES": 1}
    return {f"SLURM_{name}": value for name, value in (names | {"PROCID": 0, "LOCALID": 0, "NODEID": 0}).items()}


def srun_in_salloc(rank, size, nodes):
    """`salloc`, then `srun -n`. The shell is a step with a terminal, and its variables are handed on."""
    own = srun(rank, size, nodes) | {"SLURM_JOB_NAME": "interactive", "SLURM_PTY_PORT": 40405}
    del own["SLURM_NTASKS_PER_NODE"]
    return own | {"SLURM_TASK_PID": os.getpgrp() + rank}  # The first task leads the process group.


def pty_shell(rank, size, nodes):
    """A command typed into `srun -n 4 --pty bash`."""
    return srun(0, 4, 1) | {"SLURM_JOB_NAME": "bash", "SLURM_PTY_PORT": 40405, "SLURM_TASK_PID": os.getpgrp() - 1}


def launch(command, *arguments, size=1, nodes=1, launcher=torchrun, file_limit=None, **variables):
    """How each process ended. Variables that a test sets for its own mocks are given by name."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free.getsockname()[1], **variables}
    with tempfile.TemporaryDirectory() as folder:
        logs, processes = [Path(folder, str(rank)) for rank in range(size)], []
        for rank, log in enumerate(logs):
            own = {name: str(value) for name, value in (shared | launcher(rank, size, nodes)).items()}
            processes.append(FORKS.Process(target=_run, args=(command, arguments, own, log, file_limit)))
            processes[-1].start()
        try:
            for process in processes:
                process.join(timeout=240)
            return [Ended(process.exitcode, log.read_text()) for process, log in zip(processes, logs, strict=True)]
        finally:
            for process in processes:
                process.kill()


def succeed(*arguments, **options):
    """The first process's output."""
    ended = launch(*arguments, **options)
    assert [one.status for one in ended] == [0] * len(ended), "\n".join(one.output for one in ended)
    return ended[0].output


def fake_scontrol(folder):
    """The PATH on which scontrol writes its arguments to a file, and that file."""
    script = folder / "scontrol"
    script.write_text(f'#!/bin/sh\necho "$@" >> {folder}/requeued\n')
    script.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}", folder / "requeued"
