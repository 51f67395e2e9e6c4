"""The processes of one command, each of which works alone on its share of the inputs.

Fabric starts and connects a process for each device, and each of those starts its device's further workers.
"""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice, zip_longest
from typing import TYPE_CHECKING, Any, TypeVar

from datamodules.messages import (
    UserError,
    disk_problem,
    first_line,
    leave_notices_to_the_first_process,
    log,
    require,
)
from explainers.core.runtime.batching import chunks
from explainers.core.runtime.hardware import Hardware
from explainers.runs.workers import ASSIGNMENT, Worker
from lightning_modules.training.cluster import check_launch, environment_plugins, launched_processes

if TYPE_CHECKING:
    from lightning_fabric import Fabric

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHUNK_SIZE = 16

_TIMEOUT = timedelta(days=365)
"""How long a finished process waits for the others. One that dies closes its connections, which ends the wait."""


@dataclass(frozen=True)
class Processes:
    """Processes.

    Args:
        devices: The number of processes on each node, each with a GPU if there are any. auto or -1 takes every GPU.
        num_nodes: The number of nodes, under torchrun or srun. They must share the disk that holds the results.
        workers: The number of processes on each device. Each loads the models. More keep a GPU busy.
    """

    devices: int | str = 1
    num_nodes: int = 1
    workers: int = 1

    def __post_init__(self) -> None:
        require(
            self.devices in ("auto", -1) or (isinstance(self.devices, int) and self.devices >= 1),
            f"--devices must be a number of processes or auto, not {self.devices}. "
            "Choose among GPUs with CUDA_VISIBLE_DEVICES.",
        )
        require(self.num_nodes >= 1, f"--num_nodes must be at least 1, not {self.num_nodes}.")
        require(self.workers >= 1, f"--workers must be at least 1, not {self.workers}.")


class ProcessGroup:
    """The processes that share a command's work, as one of them sees the group."""

    def __init__(self, processes: Processes, hardware: Hardware) -> None:
        """Select this process's GPU. The group must therefore be made before any model is loaded."""
        import torch

        self.hardware = hardware
        self._fabric: Fabric | None = None
        self._workers: list[Worker] = []
        if assignment := ASSIGNMENT.get():
            self.rank, self.size, gpu = assignment.rank, assignment.size, assignment.gpu
        else:
            gpu = self._launch(processes)
        self._parent = assignment.connection if assignment else None
        if self.size > 1 and hardware.device.type == "cuda":
            torch.cuda.set_device(gpu)
        torch.set_num_threads(max(1, torch.get_num_threads() // processes.workers))
        leave_notices_to_the_first_process(self.rank)
        if self.rank:
            threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()

    def _launch(self, processes: Processes) -> int:
        """Find this process's rank, start its workers, and return the number of their GPU."""
        import torch

        on_gpus, nodes = self.hardware.device.type == "cuda", processes.num_nodes
        available = torch.cuda.device_count() if on_gpus else 1
        devices = available if processes.devices in ("auto", -1) else int(processes.devices)
        require(
            devices <= available or self.hardware.device.type == "cpu",
            f"--devices {devices} cannot be used, since torch finds {available} here. "
            "For several processes on one GPU, use --workers.",
        )
        self.size = devices * nodes * processes.workers
        # A launcher may start every worker itself, or just one process for each device.
        launched_per_device = processes.workers if launched_processes() == self.size else 1
        check_launch(devices * launched_per_device, nodes, "--")
        family = processes.workers // launched_per_device
        self.rank = gpu = 0
        if self.size > family:
            self._fabric = _build_fabric(devices * launched_per_device, nodes)
            self.rank, gpu = family * self._fabric.global_rank, self._fabric.local_rank // launched_per_device
        self._workers = [Worker(self.rank + number, self.size, gpu) for number in range(1, family)]
        return gpu

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def start(self, plan: Any = None) -> Any:
        """Start or join the other processes, and return the first one's `plan` in all of them."""
        if self._parent:
            self._parent.send("The models are loaded.")
            return self._parent.recv()
        if self._fabric:
            self._fabric.launch()
            plan = self._fabric.broadcast(plan)
        raise_first_error([worker.receive() for worker in self._workers])
        for worker in self._workers:
            worker.send(plan)
        return plan

    def signal_workers(self, number: int) -> None:
        """Pass a stop signal on to this process's workers, of which a launcher does not know."""
        for worker in self._workers:
            worker.send_signal(number)

    def gather(self, work: Callable[[], Result]) -> list[Result | UserError]:
        """Run `work`, and close the group. The first process gets every process's result, in the order of the ranks.

        A process that a `UserError` or a disk problem stops gives that error as its result, and the others go on.
        """
        try:
            outcome: Result | UserError = work()
        except (UserError, OSError) as error:
            if not (isinstance(error, UserError) or disk_problem(error)):
                raise
            outcome = UserError(disk_problem(error) or str(error))
        if isinstance(outcome, UserError) and self.size > 1:
            log.error("Process %d stopped, and waits for the others. %s", self.rank, outcome)
        if self._parent:
            self._parent.send(outcome)
        outcomes = [outcome, *(worker.receive() for worker in self._workers)]
        if self._fabric is None:
            return outcomes
        from torch import distributed

        gathered: list[Any] = [None] * self._fabric.world_size
        distributed.all_gather_object(gathered, outcomes)
        distributed.destroy_process_group()
        return [result for family in gathered for result in family]

    def map(self, work: Callable[[list[Item]], list[Result]], items: Iterable[Item]) -> list[Result] | None:
        """Apply `work` to chunks of the items, which the processes take in turn. Each must be given all the items.

        The first process gets all results in order, and the others get None.
        """
        self.start()
        own_chunks = islice(chunks(items, _CHUNK_SIZE), self.rank, None, self.size)
        shares = self.gather(lambda: [self.hardware.within_memory(work, chunk) for chunk in own_chunks])
        if not self.is_first:
            return None
        rounds = zip_longest(*raise_first_error(shares), fillvalue=())
        return [result for round_chunks in rounds for chunk in round_chunks for result in chunk]


def raise_first_error(results: list[Result | UserError]) -> list[Result]:
    """Return the processes' results, or raise the first error among them."""
    for result in results:
        if isinstance(result, UserError):
            raise result
    return [result for result in results if not isinstance(result, UserError)]


def _build_fabric(devices: int, nodes: int) -> "Fabric":
    from lightning_fabric import Fabric
    from lightning_fabric.strategies import DDPStrategy
    from lightning_fabric.utilities.exceptions import MisconfigurationException

    warnings.filterwarnings("ignore", ".*`srun` command is available")
    # No tensor is exchanged, and NCCL would keep a GPU spinning while it waits. So Fabric is not told of the GPUs.
    strategy = DDPStrategy(process_group_backend="gloo", timeout=_TIMEOUT)
    try:
        fabric = Fabric(
            accelerator="cpu", strategy=strategy, devices=devices, num_nodes=nodes, plugins=environment_plugins()
        )
        environment = strategy.cluster_environment
        assert environment is not None
        environment.validate_settings(devices, nodes)
    except (MisconfigurationException, ValueError, RuntimeError) as error:
        raise UserError(f"--devices {devices} on --num_nodes {nodes} cannot be used: {first_line(error)}") from None
    require(
        nodes == 1 or environment.creates_processes_externally or "MASTER_ADDR" in os.environ,
        f"--num_nodes {nodes} needs a process on each node. Start the command with srun or torchrun.",
    )
    strategy._set_world_ranks()
    return fabric


def _exit_with_parent(parent: int) -> None:
    """End this process once its launcher is gone.

    After a SIGKILL of the launcher it would otherwise work on, and keep the next run out of the folder.
    """
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
