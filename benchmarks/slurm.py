"""Runs both shipped sbatch scripts on a real SLURM, with a time limit that forces a requeue.

It starts two nodes on this machine's loopback address, and stops them at the end. It needs root, and Debian's packages
slurmctld, slurmd, slurm-client and munge. The exit status is 1 if a job was not requeued, or lost anything.
"""

import argparse
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from benchmarks.measuring import CHECKOUT, print_header, print_row
from benchmarks.random_models import random_texts, save_text_models

NODES = ("node1", "node2")
STEPS, TEXTS_OF_A_PROCESS = 6000, 60
_PAUSE = 0.4
_CONFIG = """
ClusterName=counterfoil
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort=16817
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
ReturnToService=2
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port=16818 CPUs=1
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port=16819 CPUs=1
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def slow_classifier(texts: list[str]) -> list[list[float]]:
    """It takes long enough for a run to outlast its time limit."""
    time.sleep(_PAUSE)
    return [[0.9, 0.1] if "bad" in text.split() else [0.1, 0.9] for text in texts]


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), cwd=CHECKOUT, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def cluster(folder: Path) -> Iterator[None]:
    """Run the daemons, with all their files in `folder`."""
    folder.chmod(0o755)
    (folder / "slurm.conf").write_text(_CONFIG.format(folder=folder, host=socket.gethostname().partition(".")[0]))
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    (folder / "munge.key").chmod(0o600)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.update(SLURM_CONF=f"{folder}/slurm.conf", MASTER_ADDR="127.0.0.1", PATH=path, OMP_NUM_THREADS="1")
    munge = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    daemons = [["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *munge], ["slurmctld", "-D"]]
    with ExitStack() as stack:
        log = stack.enter_context(open(folder / "daemons.log", "w"))
        for command in [*daemons, *(["slurmd", "-D", "-N", node] for node in NODES)]:
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).terminate)
            time.sleep(1)
        stack.callback(output_of, "scancel", "--partition=all")
        yield


def run_job(script: str, log: Path, *arguments: object) -> tuple[str, int]:
    """Submit a job on both nodes, which SLURM warns after a minute. Return its last state and its requeues."""
    limits = [f"--nodes={len(NODES)}", "--time=2", "--signal=USR1@60", f"--output={log}"]
    job = output_of("sbatch", "--parsable", *limits, CHECKOUT / "slurm" / script, *arguments).strip()
    while True:
        time.sleep(2)
        facts = dict(re.findall(r"(\w+)=(\S*)", output_of("scontrol", "show", "job", job)))
        if facts["JobState"] == "PENDING" and facts["Restarts"] != "0":
            # SLURM would wait for two minutes. A node refuses a job in the second in which it killed it.
            time.sleep(3)
            subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now", "TimeLimit=20"], check=False)
        elif facts["JobState"] not in ("PENDING", "RUNNING", "COMPLETING"):
            return facts["JobState"], int(facts["Restarts"])


def training(folder: Path) -> tuple[str, int, bool]:
    """Nothing is lost if the second attempt resumes from the first one's checkpoint, and reaches the last step."""
    data = ["--config=configs/vae.yaml", "--data.source=digits", f"--trainer.default_root_dir={folder}/vae"]
    steps = [f"--trainer.max_steps={STEPS}", "--trainer.max_epochs=-1", "--trainer.enable_progress_bar=false"]
    state, requeues = run_job("train.sbatch", folder / "train.log", *data, *steps)
    resumed = "Resuming from" in (folder / "train.log").read_text()
    last = torch.load(folder / "vae" / "checkpoints" / "last.ckpt", weights_only=True)
    return state, requeues, resumed and last["global_step"] == STEPS


def explaining(folder: Path, workers: int) -> tuple[str, int, bool]:
    """Nothing is lost if the second attempt finds the first one's records, and every text ends with one record."""
    saved = save_text_models(folder, words=5000, tiny=True)
    texts = random_texts(TEXTS_OF_A_PROCESS * len(NODES) * workers, 8, among=5000)
    (folder / "texts.txt").write_text("\n".join(texts))
    own = ["--classifier=benchmarks.slurm:slow_classifier", "--proposer=benchmarks.many_rows:propose", "--count=1"]
    own += [f"--{name}={saved[name]}" for name in ("mask_model", "embedder")]
    files = [f"--input={folder}/texts.txt", f"--output={folder}/out", "--batch_size=1", f"--workers={workers}"]
    state, requeues = run_job("explain.sbatch", folder / "explain.log", "text", *own, *files, "--shortlist=null")
    records = map(json.loads, (folder / "out" / "explanations.jsonl").read_bytes().splitlines())
    resumed = "records already" in (folder / "explain.log").read_text()
    return state, requeues, resumed and [record["text"] for record in records] == texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="A new folder for the logs and results, which are otherwise deleted.")
    parser.add_argument("--workers", type=int, default=1, help="The workers of each explaining task.")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (flags.keep or Path(scratch)).absolute()).mkdir(exist_ok=True)
        with cluster(folder):
            jobs = {"train.sbatch": training(folder), "explain.sbatch": explaining(folder, flags.workers)}
    print_header(["Script", "State", "Requeues", "Nothing lost"])
    for script, outcome in jobs.items():
        print_row([script, *outcome])
    sys.exit(not all(state == "COMPLETED" and requeues and whole for state, requeues, whole in jobs.values()))


if __name__ == "__main__":
    main()
