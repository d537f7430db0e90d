"""Telling a clip of speech from one of a single expression, where the spotter has found none in either."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.preprocess.faces.apex import peak
from mer_lightning.preprocess.spotting.course import Course
from mer_lightning.preprocess.spotting.follow import motion_in
from mer_lightning.preprocess.threads import one_torch_thread
from mer_lightning.video.footage import open_clip


@one_torch_thread()
def goes_to_and_fro(clip: Clip, steady: dict[int, Tensor]) -> bool:
    """Whether a clip's face moves as in speech. `steady` are its `thumbnails`."""
    faces = list(steady.values())
    shapes = motion_in(torch.stack([torch.stack(pair) for pair in pairwise([faces[0], *faces])])).cumsum(0)
    course = Course(shapes, open_clip(clip).times[np.array(list(steady))])
    return course.goes_to_and_fro(0, peak(torch.stack(faces)), len(faces) - 1)
