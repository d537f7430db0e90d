"""Magnification and optical flow."""
