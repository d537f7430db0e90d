"""Telling a clip of speech from one of a single expression, where the spotter has found none in either."""

import numpy as np
import torch

from mer_lightning.clip import Clip
from mer_lightning.inference.course import Course
from mer_lightning.inference.follow import motion_between
from mer_lightning.io.footage import open_clip
from mer_lightning.preprocess.faces.align import Align
from mer_lightning.preprocess.faces.apex import THUMBNAIL, peak
from mer_lightning.preprocess.faces.extract import thumbnails
from mer_lightning.preprocess.threads import one_torch_thread


@one_torch_thread()
def goes_to_and_fro(clip: Clip, yunet: str | None) -> bool:
    steady = thumbnails(clip, Align(THUMBNAIL, yunet=yunet))
    faces = list(steady.values())
    shapes = motion_between([faces[0], *faces]).cumsum(0)
    course = Course(shapes, open_clip(clip).times[np.array(list(steady))])
    return course.goes_to_and_fro(0, peak(torch.stack(faces)), len(faces) - 1)
