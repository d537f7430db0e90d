"""The second stage: from aligned faces to what a model gets."""

from mer_lightning.preprocess.inputs.base import FaceBatch, Input, Strip

__all__ = ["FaceBatch", "Input", "Strip"]
