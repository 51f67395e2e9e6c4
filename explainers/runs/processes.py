"""The processes of one command. Fabric starts and connects them; each works alone on its share of the inputs."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice, zip_longest
from typing import Any, TypeVar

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
from lightning_modules.training.cluster import check_launch, environment_plugins

Item = TypeVar("Item")
Result = TypeVar("Result")

_ITEMS_AT_ONCE = 16

PATIENCE = timedelta(days=365)
"""For the others at the end. A process that dies closes its connections, which ends the wait at once."""


@dataclass(frozen=True)
class Processes:
    """Processes.

    Args:
        devices: Processes on each node, each with a GPU if there are any. auto or -1 takes every GPU.
        num_nodes: Nodes, under torchrun or srun. They must share the disk that holds the results.
    """

    devices: int | str = 1
    num_nodes: int = 1

    def __post_init__(self) -> None:
        require(
            self.devices in ("auto", -1) or (isinstance(self.devices, int) and self.devices >= 1),
            f"--devices must be a number of processes or auto, not {self.devices}. "
            "Choose among GPUs with CUDA_VISIBLE_DEVICES.",
        )
        require(self.num_nodes >= 1, f"--num_nodes must be at least 1, not {self.num_nodes}.")


class ProcessGroup:
    def __init__(self, processes: Processes, hardware: Hardware) -> None:
        """Takes this process's GPU, so it comes before any model is loaded."""
        import torch

        self.hardware = hardware
        on_gpus = hardware.device.type == "cuda"
        every = torch.cuda.device_count() if on_gpus else 1
        devices = every if processes.devices in ("auto", -1) else int(processes.devices)
        check_launch(devices, processes.num_nodes, "--")
        self.size, self.rank = devices * processes.num_nodes, 0
        if self.size > 1:
            self.fabric = _fabric(hardware.device.type, devices, processes.num_nodes)
            self.rank = self.fabric.global_rank
            if on_gpus:
                torch.cuda.set_device(self.fabric.device)
        leave_notices_to_the_first_process(self.rank)
        if self.rank:
            threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def start(self, plan: Any = None) -> Any:
        """Starts or meets the other processes, and gives all of them the first one's plan."""
        if self.size == 1:
            return plan
        self.fabric.launch()
        return self.fabric.broadcast(plan)

    def gather(self, work: Callable[[], Result]) -> list[Result | UserError]:
        """Ends the team with each process's result, or the mistake that stopped it and not the others."""
        try:
            own: Result | UserError = work()
        except (UserError, OSError) as error:
            if not (isinstance(error, UserError) or disk_problem(error)):
                raise
            own = UserError(disk_problem(error) or str(error))
        if self.size == 1:
            return [own]
        from torch import distributed

        if isinstance(own, UserError):
            log.error("Process %d stopped, and waits for the others. %s", self.rank, own)
        results: list[Any] = [None] * self.size
        distributed.all_gather_object(results, own)
        distributed.destroy_process_group()
        return results

    def map(self, work: Callable[[list[Item]], list[Result]], items: Iterable[Item]) -> list[Result] | None:
        """`work` over chunks of the items, which every process goes through. The first gets all results, in order."""
        self.start()
        own = islice(chunks(items, _ITEMS_AT_ONCE), self.rank, None, self.size)
        shares = self.gather(lambda: [self.hardware.within_memory(work, chunk) for chunk in own])
        if not self.leads:
            return None
        turns = zip_longest(*raise_first_error(shares), fillvalue=())
        return [result for turn in turns for chunk in turn for result in chunk]


def raise_first_error(results: list[Result | UserError]) -> list[Result]:
    """Raises the first, if there is one."""
    for result in results:
        if isinstance(result, UserError):
            raise result
    return [result for result in results if not isinstance(result, UserError)]


def _fabric(accelerator: str, devices: int, nodes: int) -> Any:
    from lightning_fabric import Fabric
    from lightning_fabric.strategies import DDPStrategy
    from lightning_fabric.utilities.exceptions import MisconfigurationException

    warnings.filterwarnings("ignore", ".*`srun` command is available")
    # No tensor is exchanged, and NCCL would keep a GPU spinning while it waits.
    strategy = DDPStrategy(process_group_backend="gloo", timeout=PATIENCE)
    try:
        fabric = Fabric(
            accelerator=accelerator, strategy=strategy, devices=devices, num_nodes=nodes, plugins=environment_plugins()
        )
        environment: Any = strategy.cluster_environment
        environment.validate_settings(devices, nodes)
    except (MisconfigurationException, ValueError, RuntimeError) as error:
        raise UserError(f"--devices {devices} on --num_nodes {nodes} cannot be used: {first_line(error)}") from None
    require(
        nodes == 1 or environment.creates_processes_externally or "MASTER_ADDR" in os.environ,
        f"--num_nodes {nodes} needs a process on each node. Start the command with srun or torchrun.",
    )
    strategy._set_world_ranks()
    return fabric


def _end_with_parent(parent: int) -> None:
    """After a SIGKILL of its launcher a process would work on, and keep the next run out of the folder."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
