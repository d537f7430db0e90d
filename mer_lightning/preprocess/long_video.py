"""A long video as a spotter gets it, and its measuring through the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from mer_lightning.clip import Clip, Problem
from mer_lightning.errors import UnusableClip, require
from mer_lightning.io.files import file_hash, locked
from mer_lightning.io.frame_tables import read_frame_table
from mer_lightning.preprocess.cache import Cache
from mer_lightning.preprocess.faces.track import Finder
from mer_lightning.preprocess.inputs.timed import Timed
from mer_lightning.preprocess.prepare import Prepared
from mer_lightning.preprocess.recipe import Recipe, Tensors
from mer_lightning.preprocess.spotting.follow import SHORTEST_STEP
from mer_lightning.preprocess.spotting.scanner import Measurement, count_frames
from mer_lightning.preprocess.threads import one_thread_each, side_by_side, usable_cores
from mer_lightning.progress import bar
from mer_lightning.readers.long_videos import check_events
from mer_lightning.video.footage import open_footage
from mer_lightning.video.frame_hashes import UsedFrames, frame_hash, pixel_hash
from mer_lightning.video.frames import frames_of


@dataclass(frozen=True)
class Video:
    """A whole video on a spotter's timeline, whose frame t is at t / rate seconds.

    Attributes:
        inputs: Each input (T, ...) by its key, and `face` (T,), which is false where no face was seen.
        measured: The tensors of its `Measurement`, if any, with its own frames' `times` and `numbers`.
    """

    inputs: Tensors
    measured: Tensors
    rate: float

    @classmethod
    def of(cls, measured: Tensors, recipe: Recipe) -> "Video":
        inputs = {part.key: part.derive(measured) for part in recipe.parts if isinstance(part, Timed)}
        return cls(inputs | {"face": measured["face"]}, measured, recipe.timeline.rate)

    def __len__(self) -> int:
        return len(self.inputs["face"])

    def place(self, number: int) -> float:
        """Returns the place on the timeline of the video's frame with this number."""
        return float(np.interp(number, self.measured["numbers"], self.measured["times"])) * self.rate

    def position(self, place: float) -> int:
        """Returns the position, from 0, of the video's frame that is nearest to a place on the timeline."""
        times = self.measured["times"].numpy()
        after = min(int(times.searchsorted(place / self.rate)), len(times) - 1)
        return after - int(after > 0 and times[after - 1] + times[after] > 2 * place / self.rate)

    def find_eyes(self, place: float) -> np.ndarray:
        """Returns the eyes (2, 2) in the pixels of the nearest frame that shows the face."""
        seen = self.inputs["face"].nonzero()[:, 0]
        return self.measured["eyes"][seen[(seen - place).abs().argmin()]].double().numpy()

    def number(self, place: float) -> int:
        return int(self.measured["numbers"][self.position(place)])


def frames_as_tensors(clip: Clip, times: np.ndarray) -> Tensors:
    return {"times": torch.tensor(times), "numbers": torch.tensor(clip.numbers or range(len(times)))}


def prepare_videos(clips: Sequence[Clip], cache: Cache, problems: list[Problem]) -> list[Prepared | Problem]:
    """Measures the videos that the cache lacks, one on each core, and adds to the `problems`.

    An unusable video is prepared as if it had no face, so that its events count as missed.
    """
    for clip in clips:
        cache.recipe.check(clip)
    headers: list[Any] = [None] * len(clips)
    if cache.recipe.names != ["features"]:
        with locked(cache.lock_path()):
            headers = [cache.measurement_entry(clip).header() for clip in clips]
            todo = [row for row, header in enumerate(headers) if header is None]
            work = partial(_measure, cache), [clips[row] for row in todo]
            cores = usable_cores()
            with (
                one_thread_each(),
                side_by_side(*work, torch.device("cpu"), cores) as results,
                bar("Measuring videos", len(todo)) as advance,
            ):
                for row, result in zip(todo, results, strict=True):
                    headers[row] = result
                    advance()
    return [_prepare(clip, header, cache, problems) for clip, header in zip(clips, headers, strict=True)]


def _measure(cache: Cache, clip: Clip) -> dict[str, Any]:
    try:
        footage = open_footage(clip)
        require(len(footage.times) > 1, "it is one picture, and no video", UnusableClip)
        measurement = Measurement(footage.times, cache.recipe.timeline.rate)
        for _ in measurement.scan(frames_of(footage), Finder(clip.cropped, cache.recipe.align.yunet)):
            pass
    except UnusableClip as error:
        return {"error": str(error)}
    header = {"hashes": measurement.hashes, "others": measurement.others}
    cache.measurement_entry(clip).save(measurement.tensors() | frames_as_tensors(clip, footage.times), header)
    return header


def _prepare(clip: Clip, header: dict[str, Any] | None, cache: Cache, problems: list[Problem]) -> Prepared:
    recipe = cache.recipe
    try:
        require("error" not in (header or {}), (header or {}).get("error", ""), UnusableClip)
        measured = cache.measurement_entry(clip).load() if header else {}
        hashes = list(dict.fromkeys(header["hashes"])) if header else []
        content = pixel_hash(np.array([len(measured.get("times", ())), *hashes]))
        if "features" in recipe.names:
            measured = _with_features(clip, measured, recipe)
            content += file_hash(clip.side_files["features"]).hex()
            hashes += [frame_hash(measured["features"].numpy())] if measured["face"].any() else []
        times, numbers = measured["times"], measured["numbers"]
        fps = (len(times) - 1) / float(times[-1])
        problems += check_events(clip, int(numbers[0]), int(numbers[-1]), fps)
    except UnusableClip as error:
        problems.append(Problem(clip.name, str(error), "unusable"))
        return Prepared(partial(_blank, recipe), "", UsedFrames([], []), is_whole=True)
    if (unseen := 1 - float(measured["face"].float().mean())) > 0:
        problems.append(Problem(clip.name, f"no face is seen in {unseen:.1%} of it, where nothing is spotted", "note"))
    if header and header["others"]:
        problems.append(Problem(clip.name, "it shows other faces; the one that is largest at first counts", "note"))
    return Prepared(
        lambda: measured, content, UsedFrames(hashes, []), fps, is_whole=bool(header) and fps * SHORTEST_STEP < 1
    )


def _with_features(clip: Clip, measured: Tensors, recipe: Recipe) -> Tensors:
    from scipy.interpolate import make_interp_spline

    path = clip.side_files["features"]
    values, times = read_frame_table(path, recipe.features.columns or (), clip.files)
    require(len(values) > 1, f"{path} has only one frame", UnusableClip)
    if not clip.still:
        times = measured["times"].numpy() if measured else open_footage(clip).times
        require(len(times) == len(values), f"{path} has {len(values)} rows for {len(times)} frames", UnusableClip)
    elif clip.fps:
        times = np.arange(len(values)) / clip.fps
    if times is None:
        raise UnusableClip(f"{path} has no timestamps. Give its frame rate in the manifest, in a column fps")
    rate = recipe.timeline.rate
    wanted = (np.arange(count_frames(times, rate)) / rate).clip(max=times[-1])
    features = torch.from_numpy(make_interp_spline(times, values, k=1, check_finite=False)(wanted)).float()
    face = features.isfinite().all(1) & measured.get("face", True)
    return measured | frames_as_tensors(clip, times) | {"features": features.nan_to_num() * face[:, None], "face": face}


def _blank(recipe: Recipe) -> Tensors:
    features = torch.zeros(1, len(recipe.features.columns or ()))
    return Measurement(np.zeros(1), 1).tensors() | {
        "features": features,
        "times": torch.zeros(1),
        "numbers": torch.zeros(1),
    }
