"""The first stage: decode a clip's window and align it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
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
    notes: list[str] = []
    if window is None:
        positions = [(onset + len(times)) // 2 if apex is None else apex]
    elif len(times) - onset < 2:
        raise UnusableClip("it has a single frame, and so no motion")
    else:
        if apex is None and window.missing_apex == "spotted" and window.span in ("rise", "apex"):
            apex = spot_apex(clip, align, times, device)
        if apex == onset and window.span == "rise":
            notes.append("its apex is its first frame, so the middle frame is used instead")
        positions = choose_frames(window, times, onset, apex, clip.macro)
    aligned = dict(_aligned(clip, sorted(set(positions)), align, device, notes))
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


def spot_apex(clip: Clip, align: Align, times: np.ndarray, device: torch.device) -> int:
    positions = sorted({*choose_frames(Window("whole", _APEX_CANDIDATES), times, clip.onset or 0, None)})
    faces = dict(_aligned(clip, positions, replace(align, size=THUMBNAIL, crop=True), device, []))
    return list(faces)[find_apex(torch.stack(list(faces.values())))]


def _aligned(
    clip: Clip, positions: list[int], align: Align, device: torch.device, notes: list[str]
) -> Iterator[tuple[int, Tensor]]:
    frames = zip(positions, read_frames(clip, positions), strict=True)
    if align.register and len(positions) > 1:
        yield from _registered(frames, clip.cropped, align, device, notes)
    elif clip.cropped:  # crops can differ in size from frame to frame
        yield from ((position, resize(torch.from_numpy(frame).to(device), align.size)) for position, frame in frames)
    else:
        first = next(frames)
        shape = first[1].shape
        matrix = levelling(_reference_face(clip, first[1], positions, align, notes).eyes, shape, align)
        frames = chain([first], frames)  # type: ignore[assignment]
        while part := dict(islice(frames, max(1, _PIXELS_AT_ONCE // first[1].size))):
            if any(frame.shape != shape for frame in part.values()):
                raise UnusableClip("its frames differ in size; if they are crops of the face, mark it as cropped")
            yield from zip(part, warp(list(part.values()), matrix, align.size, device), strict=True)


def _reference_face(clip: Clip, first: np.ndarray, positions: list[int], align: Align, notes: list[str]) -> Face:
    """Looks at later frames too if the eyes are shut in the first, or it shows no face."""
    later = sorted({positions[i] for i in np.linspace(0, len(positions) - 1, _DETECTION_TRIES).astype(int)})[1:]
    best = None
    for frame in chain([first], read_frames(clip, later) if later else ()):
        face = find_face(frame, align.yunet)
        best = face if face and (face.measured or not best) else best
        if best and best.measured:
            break
    if best is None:
        raise UnusableClip("no face was found in it")
    notes += _notes_on(best)
    return best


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
