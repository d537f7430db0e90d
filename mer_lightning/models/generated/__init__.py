"""Facial motion drawn by code from the Facial Action Coding System. No recording goes into it."""
