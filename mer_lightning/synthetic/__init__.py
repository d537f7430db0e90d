"""Faces and facial motion that code draws."""
