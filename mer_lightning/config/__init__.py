"""Settings from presets, flags and dictionaries, and a run's identity."""
