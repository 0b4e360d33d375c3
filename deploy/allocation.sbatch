#!/bin/bash
# The whole run in one job, with a worker on each core of one node or several:
#     sbatch --nodes=4 --ntasks=128 deploy/allocation.sbatch run.yaml
# Submit it from a shell in which `glst` works. After a time-out, submit it again to resume.
#SBATCH --job-name=glst
#SBATCH --ntasks=16
#SBATCH --mem-per-cpu=3G
#SBATCH --time=02:00:00

exec glst run "$@" --scheduler allocation
