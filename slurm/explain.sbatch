#!/bin/bash
# Shares a command of explain.py among the job's tasks. Activate the environment first. For --workers, add --cpus-per-task.
#   sbatch --nodes 2 --ntasks-per-node 4 --gres gpu:4 slurm/explain.sbatch text --input reviews.csv --output out/
#SBATCH --job-name=counterfoil-explain
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
export HF_HUB_OFFLINE="${HF_HUB_OFFLINE:-1}" SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-1}"

srun --kill-on-bad-exit python explain.py "$@" --devices "$SLURM_NTASKS_PER_NODE" --num_nodes "$SLURM_JOB_NUM_NODES"
