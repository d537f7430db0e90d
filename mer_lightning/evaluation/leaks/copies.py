"""Finding clips that are copies of each other, by their files and by their decoded frames."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mer_lightning.clip import Clip, Problem
from mer_lightning.errors import Leak

if TYPE_CHECKING:
    from mer_lightning.video.frame_hashes import UsedFrames

# In grey levels, as the root mean square of two thumbnails' difference. In Java-SED, nine in ten videos change by less
# from their first half to their end, and no two actors are this close.
_ALIKE = 7.0
_THUMBNAILS_AT_ONCE = 1024


def refuse_shared_files(data: Sequence[Clip], source: Sequence[Clip] = ()) -> None:
    """Refuses the same frames of one file or folder under two people. This needs no decoding, so it comes first."""
    by_file = defaultdict(list)
    for clip in (*data, *source):
        if clip.subject and clip.files:
            by_file[clip.files[0].parent if clip.numbers else clip.files[0]].append(clip)
    by_target = defaultdict[Path, list[Clip]](list)
    for path, clips in by_file.items():
        by_target[path.resolve()] += clips
    tested = set(data)
    for path, sharing in by_target.items():
        # In order of their starts, a clip that overlaps any earlier one overlaps the one that ends last.
        longest, *later = sorted(sharing, key=_span)
        for clip in later:
            if (clip in tested) != (longest in tested):
                raise Leak(f"{path} is in the source domain, and is also tested on. Use a source of other people.")
            if clip.person != longest.person and _span(clip)[0] <= _span(longest)[1] and _same_images(clip, longest):
                raise Leak(f"{longest.name} and {clip.name} are the same frames of {path}. Give them one subject.")
            longest = max(longest, clip, key=lambda one: _span(one)[1])


def _span(clip: Clip) -> tuple[float, float]:
    if clip.numbers:
        return clip.numbers[0], clip.numbers[-1]
    return clip.onset or 0, math.inf if clip.offset is None else clip.offset


def _same_images(clip: Clip, other: Clip) -> bool:
    """Whether two clips share an image file. One folder can hold several people's frames, under the same numbers."""
    return not clip.numbers or not {path.name for path in clip.files}.isdisjoint(path.name for path in other.files)


def repeated_clips(clips: Sequence[Clip], used: Mapping[int, UsedFrames]) -> dict[int, Problem]:
    """Returns a problem for the row of each clip that repeats an earlier one of its person, and would count twice."""
    first_rows: dict[object, int] = {}
    repeated = {}
    for row, frames in used.items():
        clip = clips[row]
        # A published set's stills are taken as they are: CK+48 has three frames of each peak, which can be equal.
        is_published = len(frames.hashes) == 1 and not (clip.from_manifest or clip.flow_map)
        if clip.person and frames.hashes and not is_published:
            first = first_rows.setdefault((clip.person, *frames.hashes), row)
            if first != row:
                message = f"it has the same frames as {clips[first].name}, and would count twice"
                repeated[row] = Problem(clip.name, message, "unusable")
    return repeated


def refuse_copies(
    clips: Sequence[Clip],
    used: Sequence[UsedFrames],
    contents: Sequence[str],
    n_target_clips: int,
    decode: Callable[[list[int]], Iterable[list[int]]],
) -> None:
    """Refuses a frame that one clip uses and that a clip of another person holds, if either is tested on.

    Args:
        contents: A hash of each clip's file.
        n_target_clips: The first so many clips are scored, and the rest are the source domain.
        decode: Gives the hashes of all frames of the clips in these rows. It is slow, so it is asked only for clips
            that look like one of another person: a trimmed copy's window may share no frame with the original's.
    """
    users = defaultdict(list)
    for row, frames in enumerate(used):
        for frame in frames.hashes:
            users[frame].append(row)

    def check(row: int, hashes: list[int]) -> None:
        for other in sorted({other for frame in hashes for other in users.get(frame, ())}):
            tested = clips[min(row, other)]
            copy = clips[max(row, other)]
            if row != other and min(row, other) < n_target_clips and _must_differ(tested, copy):
                raise Leak(
                    f"{copy.name} is a copy of {tested.name}, which is tested on: they share frames. Remove one of "
                    "them, or give them one subject."
                )

    for frame, rows in users.items():
        for row in rows[1:]:
            check(row, [frame])
    alike = sorted({*_look_alikes(clips, used), *_in_equal_videos(clips, contents)})
    for row, hashes in zip(alike, decode(alike), strict=True):
        check(row, hashes)


def _must_differ(clip: Clip, other: Clip) -> bool:
    if clip.still and not (clip.subject or other.subject) and clip.dataset == other.dataset:
        return False  # an official split's own repeats, as in FER2013, are scored both with and without
    return clip.group != other.group


def _in_equal_videos(clips: Sequence[Clip], contents: Sequence[str]) -> list[int]:
    """The rows of the clips whose video is a copy of another person's file."""
    videos = [(row, clip) for row, clip in enumerate(clips) if isinstance(clip.frames, Path)]
    files = defaultdict(set)
    people = defaultdict(set)
    for row, clip in videos:
        files[contents[row]].add(clip.frames)
        people[contents[row]].add(clip.group)
    return [row for row, _ in videos if len(files[contents[row]]) > 1 and len(people[contents[row]]) > 1]


def _look_alikes(clips: Sequence[Clip], used: Sequence[UsedFrames]) -> list[int]:
    """The rows of the clips that have a thumbnail close to one of another person."""
    rows = np.array([row for row, frames in enumerate(used) for _ in frames.thumbnails], int)
    if not len(rows):
        return []
    thumbnails = np.array([thumbnail for frames in used for thumbnail in frames.thumbnails], np.float32) - 128
    _, people = np.unique([clips[row].group for row in rows], return_inverse=True)
    squares = np.square(thumbnails).sum(1)
    limit = _ALIKE**2 * thumbnails.shape[1]
    found: set[int] = set()
    for start in range(0, len(rows), _THUMBNAILS_AT_ONCE):
        part = slice(start, start + _THUMBNAILS_AT_ONCE)
        distances = squares[part, None] + squares - 2 * thumbnails[part] @ thumbnails.T
        close = (distances < limit) & (people[part, None] != people)
        found.update(rows[part][close.any(1)].tolist())
    return sorted(found)


# Telling equal arrays that are copies of one measurement from those that two clips may honestly share.
#
# Two pictures of a face are never equal by chance, but two vectors of features may be. An array shows that it was
# copied only if it singles out one clip: it lies far from every array that a clip could have for another reason. Those
# are the other clips' arrays, which show how easily chance gives a near miss, and what is filled in for a failed
# measurement.

_MOST_PLACES = 1024  # a sample of a larger array's values is compared
_FILLED_PLACES = 64
_MARGIN_BITS = 8  # chance should fail to explain a copy by odds of about 256 to 1

Arrays = Mapping[int, Callable[[], np.ndarray]]


def coincidences(arrays: Arrays, repeated: Collection[int]) -> set[int]:
    """Returns the `repeated` hashes that are no evidence of a copy.

    `arrays` loads each different array, by its hash.
    """
    if not repeated:
        return set()
    places = _places(arrays, repeated)
    table = np.stack([load().ravel()[places] for load in arrays.values()])
    is_repeated = np.array([hashed in repeated for hashed in arrays])
    is_average = _is_average(table, is_repeated)
    # A difference in a feature with many values says more than one in a feature with two.
    bits = np.log2([max(2, len(np.unique(feature))) for feature in table.T])
    needed = 2 * np.log2(len(table) + 1) + _MARGIN_BITS  # any pair of clips might be the equal one
    return {
        hashed
        for row, hashed in enumerate(arrays)
        if is_repeated[row] and (is_average[row] or _bits_to_nearest(table, row, bits) <= needed)
    }


def _places(arrays: Arrays, repeated: Collection[int]) -> np.ndarray:
    """The positions to compare. Large arrays may be nearly empty, so the sample has some that repeated ones fill."""
    size = arrays[min(repeated)]().size
    if size <= _MOST_PLACES:
        return np.arange(size)
    rng = np.random.default_rng(0)
    places = [rng.choice(size, _MOST_PLACES // 2, replace=False)]
    for hashed in sorted(repeated)[: _MOST_PLACES // 2 // _FILLED_PLACES]:
        values = arrays[hashed]().ravel()
        places.append(rng.permutation(np.flatnonzero(values != _commonest(values)))[:_FILLED_PLACES])
    return np.unique(np.concatenate(places))


def _bits_to_nearest(table: np.ndarray, row: int, bits: np.ndarray) -> float:
    """Measures how much a row differs from the nearest other, or from a blank one with one value throughout."""
    differs = table != table[row]
    differs[row] = table[row] != _commonest(table[row])
    return float((differs @ bits).min())


def _is_average(table: np.ndarray, is_repeated: np.ndarray) -> np.ndarray:
    """Marks the rows that are imputed: much nearer the mean or median than usual, and nearer than any single row."""
    values = table.astype(float)
    spread = values.std(0)
    spread[spread == 0] = 1
    found = np.zeros(len(table), bool)
    for centre in (values.mean(0), np.median(values, 0)):
        distances = np.linalg.norm((values - centre) / spread, axis=1)
        found |= distances < distances[~is_repeated].min(initial=np.median(distances) / 3)
    return found


def _commonest(values: np.ndarray) -> float:
    different, counts = np.unique(values, return_counts=True)
    return different[counts.argmax()]
