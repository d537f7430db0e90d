"""The first stage: decode a clip's window and align it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip
from mer_lightning.preprocess.align import Align, levelling, resize, stretch, usual_eyes, warp
from mer_lightning.preprocess.detect import Face, find_face
from mer_lightning.preprocess.motion import THUMBNAIL, find_apex
from mer_lightning.preprocess.register import HeadTracker
from mer_lightning.preprocess.window import Window, choose_frames
from mer_lightning.video import frame_times, read_frames

Read = Callable[[Sequence[int]], Iterator[np.ndarray]]  # rising positions -> their frames

_DETECTION_TRIES = 5
_PIXELS_AT_ONCE = 20_000_000
_APEX_CANDIDATES = 256


@dataclass(frozen=True)
class Faces:
    """`frames` (T, H, W) from 0 to 255 in float16, with their `times` (T,) in seconds and `positions` (T,) in the
    clip, all on the CPU. `notes` say what had to be guessed or dropped."""

    frames: Tensor
    times: Tensor
    positions: Tensor
    fps: float
    notes: list[str]


def extract_faces(clip: Clip, align: Align, window: Window | None, device: torch.device) -> Faces:
    """Without a window, the result is the one frame at the apex."""
    times, onset, apex = frame_times(clip), clip.onset or 0, clip.apex
    if window is None:
        positions = [(onset + len(times)) // 2 if apex is None else apex]
    elif len(times) - onset < 2:
        raise UnusableClip("it has a single frame, and so no motion")
    else:
        if apex is None and window.missing_apex == "spotted" and window.span in ("rise", "apex"):
            apex = spot_apex(clip, align, device)
        positions = choose_frames(window, times, onset, apex, clip.macro)
    faces = align_frames(partial(read_frames, clip), positions, times, clip.cropped, align, device)
    if window and window.span == "rise" and apex == onset:
        faces.notes.append("its apex is its first frame, so the middle frame is used instead")
    return faces


def align_frames(
    read: Read, positions: list[int], times: np.ndarray, cropped: bool, align: Align, device: torch.device
) -> Faces:
    """The frames at `positions`, which may repeat, of a clip whose frames were taken at `times`."""
    notes: list[str] = []
    aligned = dict(_aligned(read, sorted(set(positions)), cropped, align, device, notes))
    if dropped := len(set(positions)) - len(aligned):
        notes.append(f"{dropped} of the {len(set(positions))} frames of its window show no face, and are dropped")
        kept = [position for position in positions if position in aligned]
        if len(set(kept)) < 2:
            raise UnusableClip("fewer than two of its frames show a face")
        positions = kept + kept[-1:] * (len(positions) - len(kept))
    return Faces(
        torch.stack([aligned[position] for position in positions]).half().cpu(),
        torch.tensor(times[positions] - times[positions[0]], dtype=torch.float32),
        torch.tensor(positions),
        float(1 / np.median(np.diff(times))) if len(times) > 1 else 0.0,
        notes,
    )


def spot_apex(clip: Clip, align: Align, device: torch.device) -> int:
    """The position of the frame whose face has moved furthest from the first, apart from the head's motion."""
    positions = sorted({*choose_frames(Window("whole", _APEX_CANDIDATES), frame_times(clip), clip.onset or 0, None)})
    thumbnails = replace(align, size=THUMBNAIL, crop=True, register=None if clip.cropped else "similarity")
    faces = dict(_aligned(partial(read_frames, clip), positions, clip.cropped, thumbnails, device, []))
    return list(faces)[find_apex(torch.stack(list(faces.values())))]


def _aligned(
    read: Read, positions: list[int], cropped: bool, align: Align, device: torch.device, notes: list[str]
) -> Iterator[tuple[int, Tensor]]:
    frames = zip(positions, read(positions), strict=True)
    if align.register and len(positions) > 1:
        yield from _registered(frames, cropped, align, device, notes)
    elif cropped:  # crops can differ in size from frame to frame
        yield from ((position, resize(torch.from_numpy(frame).to(device), align.size)) for position, frame in frames)
    else:
        start, first = next(frames)
        face = _reference_face(read, first, positions, align)
        notes += _notes_on(face)
        matrix, every = levelling(face.eyes, first.shape, align), chain([(start, first)], frames)
        while part := dict(islice(every, max(1, _PIXELS_AT_ONCE // first.size))):
            if any(frame.shape != first.shape for frame in part.values()):
                raise UnusableClip("its frames differ in size; if they are crops of the face, mark it as cropped")
            yield from zip(part, warp(list(part.values()), matrix, align.size, device), strict=True)


def _reference_face(read: Read, first: np.ndarray, positions: list[int], align: Align) -> Face:
    """Looks at later frames too if the eyes are shut in the first, or it shows no face."""
    later = sorted({positions[i] for i in np.linspace(0, len(positions) - 1, _DETECTION_TRIES).astype(int)})[1:]
    guess = None
    for frame in chain([first], read(later) if later else ()):
        face = find_face(frame, align.yunet)
        if face and face.measured:
            return face
        guess = guess or face
    if guess is None:
        raise UnusableClip("no face was found in it")
    return guess


def _notes_on(face: Face) -> Iterator[str]:
    if not face.measured:
        yield "its eyes were not found, so it is cropped by the face's box and not levelled"
    if face.count > 1:
        yield f"it shows {face.count} faces, and the largest is used"


def _registered(
    frames: Iterable[tuple[int, np.ndarray]], cropped: bool, align: Align, device: torch.device, notes: list[str]
) -> Iterator[tuple[int, Tensor]]:
    assert align.register
    tracker, crop = None, np.eye(3)
    for position, frame in frames:
        if cropped:
            frame = resize(torch.from_numpy(frame), align.size).round().byte().numpy()
        if tracker is None:
            face = Face(usual_eyes(*frame.shape), True, 1) if cropped else find_face(frame, align.yunet)
            if face is None:
                continue
            notes += _notes_on(face)
            tracker, motion = HeadTracker(frame, face.eyes, align.register), np.eye(3)
            crop = stretch(frame.shape, align.size) if cropped else levelling(face.eyes, frame.shape, align)
        else:
            followed = tracker.follow(frame)
            if followed is None and not cropped and (face := find_face(frame, align.yunet)):
                followed = tracker.follow(frame, face.eyes)
            if followed is None:
                continue
            motion = followed
        yield position, warp([frame], crop @ motion, align.size, device)[0]
    if tracker is None:
        raise UnusableClip("no face was found in it")
