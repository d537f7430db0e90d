"""The one pass over a long video, which follows a face, measures it, and applies the rules of spotting."""
