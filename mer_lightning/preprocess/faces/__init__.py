"""The first stage: from a clip's frames to a window of aligned faces."""
