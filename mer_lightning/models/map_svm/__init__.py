"""Support vector machines on features that are learned from generated motion."""
