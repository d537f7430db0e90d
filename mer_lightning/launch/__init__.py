"""Where folds run: here, in workers or on SLURM."""
