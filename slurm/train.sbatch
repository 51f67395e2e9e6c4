#!/bin/bash
# Trains on every task of the job. Activate the environment first; options before the script's name beat those below.
#   sbatch --nodes 2 --ntasks-per-node 4 --gres gpu:4 slurm/train.sbatch --config configs/vae.yaml --data.source photos/
#SBATCH --job-name=counterfoil-train
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
export HF_HUB_OFFLINE="${HF_HUB_OFFLINE:-1}" SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-1}"

srun --kill-on-bad-exit python train.py fit "$@" \
    --trainer.devices "$SLURM_NTASKS_PER_NODE" --trainer.num_nodes "$SLURM_JOB_NUM_NODES"
