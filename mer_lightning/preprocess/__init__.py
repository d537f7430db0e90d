"""Turning clips into a model's inputs. Frames are grey, from 0 to 255, and laid out as (B, C, T, H, W)."""

from mer_lightning.io.opencv import require_opencv

require_opencv()
