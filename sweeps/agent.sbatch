#!/bin/bash
# W&B agents as a SLURM array, one trial each. With mer on the PATH and the MER_*_ROOT variables exported:
#   sbatch --array=1-5 --gpus=1 --partition=P sweeps/agent.sbatch ENTITY/PROJECT/SWEEP_ID
#SBATCH --job-name=mer-agent
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
# A minute before the time limit only the agent gets SIGTERM, so its trial can hand itself back to the sweep.
#SBATCH --signal=B:TERM@60
exec wandb agent --forward-signals --count 1 "$1"
