"""Settings, the run folder, training one fold, launching many, and tracking."""
