"""A paper's tables as experiments, and its claims beside the results."""
