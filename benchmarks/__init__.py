"""Ours and the baseline side by side: `python -m benchmarks`. docs/performance.md has the figures."""
