#!/bin/bash
# A small job that submits the workers which the run file's `cluster` asks for, and cancels them at its end:
#     sbatch deploy/driver.sbatch run.yaml --workers 64
# Submit it from a shell in which `glst` works. After a time-out, submit it again to resume.
#SBATCH --job-name=glst-driver
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=12:00:00

exec glst run "$@" --scheduler slurm
