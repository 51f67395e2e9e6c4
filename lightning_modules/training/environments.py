"""The plug-in that tells Lightning about a SLURM job's processes. Its own guess goes by the job's name and size."""

from pytorch_lightning.plugins.environments import SLURMEnvironment


class StepEnvironment(SLURMEnvironment):
    """The environment of the tasks of one `srun`. `check_launch` has compared their number with the flags."""

    @staticmethod
    def _validate_srun_variables() -> None:
        """Skip Lightning's check, which refuses `--ntasks` without `--ntasks-per-node`."""

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        """Check only that this task's ranks fit the devices and nodes.

        A step may be smaller than its job, whose `SLURM_NTASKS_PER_NODE` it inherits.
        """
        if self.local_rank() >= num_devices or self.node_rank() >= num_nodes:
            raise ValueError(f"srun did not start {num_devices} tasks on each of {num_nodes} nodes.")
