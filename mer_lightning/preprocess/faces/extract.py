"""The first stage: decode a clip's window and align it.

It runs on the CPU whatever the device. Frames are decoded and followed there, and warping one takes less time than
copying it to a GPU and waiting for the face to come back.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import cv2
import numpy as np
import torch
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip
from mer_lightning.io.pictures import is_blank
from mer_lightning.preprocess.faces.align import (
    Align,
    denoised,
    even_exposure,
    fineness_for,
    is_dim,
    levelling,
    resize,
    stretch,
    usual_eyes,
    warp,
)
from mer_lightning.preprocess.faces.apex import THUMBNAIL, furthest, peak
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.faces.track import Finder, Tracker, first_face
from mer_lightning.preprocess.faces.window import Jittered, Window, choose_frames, end_of_rise
from mer_lightning.video.footage import Footage, open_clip
from mer_lightning.video.frame_hashes import Recorder, UsedFrames

_THUMBNAILS = 256
_LUMA = 0.299, 0.587, 0.114
_ENOUGH_TO_DENOISE = 9  # frames
_TRUSTED_MISFIT = 0.07  # in eye distances
# By position: the (height, width) at which a frame was followed, and its (3, 3) transform from there to the face.
Transforms = dict[int, tuple[tuple[int, ...], np.ndarray]]


@dataclass(frozen=True)
class Faces:
    """A clip's aligned faces.

    Attributes:
        frames: (T, H, W), grey, from 0 to 255 in float16.
        colours: The same in RGB, (3, T, H, W); empty unless they were asked for.
        times: (T,) in seconds from the first.
        positions: (T,) in the clip.
        transforms: (T, 3, 3) from each recorded frame to its aligned face.
        sizes: (T, 2), each recorded frame's height and width.
        notes: What had to be guessed, moved or dropped.
    """

    frames: Tensor
    colours: Tensor
    times: Tensor
    positions: Tensor
    transforms: Tensor
    sizes: Tensor
    clip: Clip
    fps: float
    notes: list[str]
    used: UsedFrames

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}


def extract_faces(
    clip: Clip,
    align: Align,
    window: Window | None,
    known: Face | None = None,
    colour: bool = False,
    only_apex: bool = False,
) -> Faces:
    """Decodes a clip's window and aligns its faces. They are of the largest face, unless one is `known`.

    Without a window, the result is the one frame at the apex, by itself. With `only_apex` it is that frame too, but
    aligned and exposed as a frame of the window.
    """
    given = clip
    recorder = Recorder(open_clip(clip))
    footage = recorder.footage
    finder = Finder(clip.cropped, align.yunet, known)
    if clip.macro and clip.apex is None:
        clip = replace(clip, apex=len(footage.times) - 1)
    if clip.apex is None and window and window.missing_apex == "spotted" and (window.needs_apex or only_apex):
        clip = replace(clip, apex=spot_apex(clip, align, window))
    if isinstance(clip, Jittered):
        clip, footage = clip.moved(footage, window)
    if window is None:
        positions, face, notes = _still(clip, footage, finder)
    else:
        positions, face, notes = _window(clip, footage, window, finder)
        if only_apex:
            onset = positions[0] if window.span != "apex" else clip.onset or 0
            apex = end_of_rise(window, footage.times, onset, clip.apex, clip.macro)
            positions = [*positions, apex]
    transforms: Transforms = {}
    aligned = _aligned(footage, sorted(set(positions)), face, finder, align, notes, transforms)
    colours = _in_colour(footage, aligned, transforms, align.size) if colour else {}
    if dropped := len(set(positions)) - len(aligned):
        notes.append(
            f"the face is missing, hidden, turned away or someone else's in {dropped} of the {len(set(positions))} "
            "frames that the model reads, so those are dropped"
        )
        kept = [position for position in positions if position in aligned]
        positions = kept + kept[-1:] * (len(positions) - len(kept))
    if only_apex:
        positions = [min(list(aligned)[1:], key=lambda position: abs(position - apex))]
    return Faces(
        torch.stack([aligned[position] for position in positions]).half(),
        torch.stack([colours[position] for position in positions], 1).half() if colour else torch.empty(0),
        torch.tensor(footage.times[positions] - footage.times[positions[0]], dtype=torch.float32),
        torch.tensor(positions),
        torch.tensor(np.array([_from_recorded(one, recorder.shapes[one], transforms, align) for one in positions])),
        torch.tensor([recorder.shapes[position] for position in positions]),
        given,
        footage.fps,
        [*notes, *_notes_on(face)],
        recorder.used(sorted(aligned)),
    )


def _from_recorded(position: int, shape: tuple[int, ...], transforms: Transforms, align: Align) -> np.ndarray:
    """The (3, 3) transform to the aligned face from the frame as it was recorded, which may have been resized since."""
    followed, matrix = transforms.get(position, (align.size, np.eye(3)))
    return matrix @ stretch(shape, followed)


def thumbnails(clip: Clip, align: Align) -> dict[int, Tensor]:
    """Returns aligned faces (H, W) from all through a clip, by their positions."""
    footage = open_clip(clip)
    finder = Finder(clip.cropped, align.yunet)
    positions, face, _ = _window(replace(clip, macro=False), footage, Window("whole", _THUMBNAILS), finder)
    return _aligned(footage, sorted(set(positions)), face, finder, align, [], {})


def spot_apex(clip: Clip, align: Align, window: Window, steady: dict[int, Tensor] | None = None) -> int:
    """Finds the position of a clip's apex.

    `steady` are the clip's `thumbnails` with the default alignment, if the caller has them already.
    """
    small = Align(THUMBNAIL, yunet=align.yunet)
    if window.spotter == "furthest":
        faces = thumbnails(clip, replace(small, register=None if clip.cropped else "similarity", exposure=False))
        return list(faces)[furthest(torch.stack(list(faces.values())))]
    faces = steady or thumbnails(clip, small)
    return list(faces)[peak(torch.stack(list(faces.values())))]


def _still(clip: Clip, footage: Footage, finder: Finder) -> tuple[list[int], Face, list[str]]:
    """Chooses a still's frame: the apex, or else the middle frame, which may give way to one that shows the face.

    Returns its position, its face and any notes.
    """
    if clip.still or clip.apex is not None:
        position, face = first_face(footage, clip.apex or 0, clip.apex or 0, finder)
        return [position], face, []
    onset = clip.onset or 0
    offset = len(footage.times) - 1
    middle = (onset + offset + 1) // 2
    try:
        position, face = first_face(footage, middle, offset, finder)
    except UnusableClip:
        position, face = first_face(footage, onset, middle, finder)
    if position == middle:
        return [position], face, []
    return [position], face, [f"its middle frame shows no face, so frame {clip.number(position)} is used"]


def _window(clip: Clip, footage: Footage, window: Window, finder: Finder) -> tuple[list[int], Face, list[str]]:
    """Returns the positions of a clip's window, the face in the first of them, and notes on what had to be moved."""
    onset = clip.onset or 0
    offset = len(footage.times) - 1
    notes = []
    if offset == onset:
        raise UnusableClip("it has a single frame, and so no motion")
    while True:
        positions = choose_frames(window, footage.times, onset, clip.apex, clip.macro)
        start, face = first_face(footage, positions[0], offset, finder)
        if start == positions[0]:
            break
        onset = start
        number = clip.number(start)
        if start >= (offset if clip.apex is None else clip.apex):
            raise UnusableClip(f"its face first shows in frame {number}, which is too late to see it move")
        notes = [f"it opens with no face, so it starts at frame {number}, the first that shows one"]
    if window.starts_with_the_rise and clip.apex == onset:
        notes.append("its apex is its first frame, so the middle frame is used instead")
    return positions, face, notes


def _notes_on(face: Face) -> Iterator[str]:
    if not face.measured:
        yield "its eyes were not found, so it is cropped by the face's box and not levelled"
    if face.turned:
        yield "the head is turned far to one side, so the crop is set by the face's height and cannot be trusted"
    if face.count > 1:
        yield f"it shows {face.count} faces, and the largest is used"


def _aligned(
    footage: Footage,
    positions: list[int],
    face: Face,
    finder: Finder,
    align: Align,
    notes: list[str],
    transforms: Transforms,
) -> dict[int, Tensor]:
    """Aligns the face (H, W) in each of the rising `positions` that shows it. `face` is that of the first.

    It adds to `notes` and `transforms`.
    """
    frames = footage.read(positions)
    if finder.cropped and (not align.register or len(positions) == 1):
        shown = ((position, frame) for position, frame in frames if not is_blank(frame))
        aligned = {position: resize(torch.from_numpy(frame), align.size) for position, frame in shown}
    else:
        aligned = {}
        fineness = 0
        for position, frame, matrix in _followed(frames, face, finder, align, notes):
            fineness = fineness or fineness_for(matrix)  # a change within the clip would look like motion
            aligned[position] = warp(frame, matrix, align.size, fineness)
            transforms[position] = frame.shape, matrix
    if len(positions) == 1:
        return aligned
    if len(aligned) < 2:
        raise UnusableClip("fewer than two of its frames show its face")
    if not align.exposure:
        return aligned
    faces = torch.stack(list(aligned.values()))
    even = even_exposure(faces)
    if is_dim(faces[0]) and len(faces) >= _ENOUGH_TO_DENOISE:
        notes.append("it is very dim, so neighbouring frames are averaged; noise may still hide its motion")
        even = denoised(even)
    return dict(zip(aligned, even, strict=True))


def _followed(
    frames: Iterator[tuple[int, np.ndarray]], face: Face, finder: Finder, align: Align, notes: list[str]
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yields each frame that shows the face, with its position and its (3, 3) transform to the aligned face."""
    if finder.cropped:
        frames = _of_one_size(frames, align)
    start, first = next(frames)
    if finder.cropped:
        face = Face(usual_eyes(*first.shape))
    crop = stretch(first.shape, align.size) if finder.cropped else levelling(face.eyes, first.shape, align)
    yield start, first, crop
    tracker = Tracker(first, face, finder, align.register or "face")
    previous = start
    for position, frame in frames:
        adjacent = position == previous + 1
        previous = position
        if frame.shape != first.shape:
            raise UnusableClip("its frames differ in size; if they are crops of the face, mark it as cropped")
        if not align.register:
            if tracker.follow(frame) is not None or tracker.find(frame):
                yield position, frame, crop
        elif (motion := tracker.follow_or_find(frame, adjacent)) is not None:
            yield position, frame, crop @ motion
    if tracker.misfit > _TRUSTED_MISFIT:
        notes.append("the head turns or the face changes too much for the motion to be measured well")


def _of_one_size(frames: Iterator[tuple[int, np.ndarray]], align: Align) -> Iterator[tuple[int, np.ndarray]]:
    """Resizes face crops, which can differ from frame to frame, to one size.

    Rigid points are followed at the aligned size.
    """
    first = next(frames)
    for position, frame in chain([first], frames):
        if align.register != "face":
            frame = resize(torch.from_numpy(frame), align.size).round().byte().numpy()
        elif frame.shape != first[1].shape:
            frame = cv2.resize(frame, first[1].shape[::-1], interpolation=cv2.INTER_CUBIC)
        yield position, frame


def _in_colour(
    footage: Footage, greys: dict[int, Tensor], transforms: Transforms, size: tuple[int, int]
) -> dict[int, Tensor]:
    """Returns the aligned faces in RGB (3, H, W), each with its grey face's brightness and so its evened exposure.

    Faces are found and followed in grey, and the colour then goes the same way.
    """
    read = footage.colours()
    faces = {}
    for position, grey in greys.items():
        frame = read(position)
        if position in transforms:
            shape, matrix = transforms[position]
            matrix = matrix @ stretch(frame.shape[:2], shape)
            face = warp(frame, matrix, size, fineness_for(matrix)).permute(2, 0, 1)
        else:
            face = resize(torch.from_numpy(frame).permute(2, 0, 1), size)
        brightness = torch.tensordot(face.new_tensor(_LUMA), face, 1)
        faces[position] = (face + grey - brightness).clamp(0, 255)
    return faces
