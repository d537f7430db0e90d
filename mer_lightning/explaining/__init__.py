"""Why a run's models answered as they did. docs/explain.md describes the methods."""
