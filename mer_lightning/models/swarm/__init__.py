"""Inception-V3 on frames that a bee colony chooses."""
