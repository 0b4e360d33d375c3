#!/bin/bash
# The whole run in one job, with a worker on each GPU and a thread on each of its cores:
#     sbatch --partition=gpu --ntasks=2 deploy/gpu.sbatch run.yaml
# Submit it from a shell in which `glst` works, with its extra `gpu` installed.
#SBATCH --job-name=glst-gpu
#SBATCH --ntasks=1
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=4G
#SBATCH --time=02:00:00

exec glst run "$@" --scheduler allocation
