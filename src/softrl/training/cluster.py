"""Selects what launches the ranks inside a Slurm allocation: `srun`, or Lightning."""

import os

import torch
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from softrl.config.schema import Config
from softrl.errors import SoftRLError


def select_cluster_environment(config: Config, accelerator: str) -> ClusterEnvironment | None:
    """Return None where Lightning's own detection is correct.

    Lightning assumes that SLURM_NTASKS processes are running. In a batch script that variable is only the
    size of the allocation: the processes exist only in a job step, which `srun` starts.
    """
    if TorchElasticEnvironment.detect() or not SLURMEnvironment.detect():
        return None
    node_count = config.trainer["num_nodes"]
    task_count = int(os.environ.get("SLURM_STEP_NUM_TASKS", os.environ["SLURM_NTASKS"]))
    is_job_step = "SLURM_STEP_ID" in os.environ or os.environ.get("SLURM_PROCID", "0") != "0"
    process_count = task_count if is_job_step else 1
    if (process_count == 1 and node_count == 1) or (
        node_count > 1 and "NODE_RANK" in os.environ and process_count <= node_count
    ):
        return LightningEnvironment()

    device_count = _count_devices(config, accelerator)
    tasks_per_node = os.environ.get("SLURM_NTASKS_PER_NODE")
    if process_count != device_count * node_count or tasks_per_node != str(device_count):
        raise SoftRLError(
            f"Slurm started {process_count} process(es) with --ntasks-per-node={tasks_per_node or 'unset'}, "
            f"but trainer.devices={device_count} and trainer.num_nodes={node_count}. Change those settings, "
            f"or launch with `srun --nodes={node_count} --ntasks-per-node={device_count}`."
        )
    return SLURMEnvironment(auto_requeue=False)  # its signal handler would save during an update


def _count_devices(config: Config, accelerator: str) -> int:
    """Return the number of devices per node, resolving `auto`, -1 and strings such as "0,1"."""
    devices = str(config.trainer["devices"])
    if devices in ("auto", "-1"):
        return torch.cuda.device_count() if accelerator in ("cuda", "gpu") else 1
    return config.devices or (int(devices) if devices.isdecimal() else len(devices.strip(",").split(",")))
