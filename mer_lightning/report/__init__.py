"""What people look at: the comparison of runs, previews, and the W&B workspace."""
