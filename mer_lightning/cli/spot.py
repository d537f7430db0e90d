"""`mer spot`: find and classify the expressions in long videos, or live."""

import argparse
import csv
import json
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from mer_lightning.api.inference import load_predictor
from mer_lightning.api.spotting import event_columns, live_events
from mer_lightning.api.spotting_files import Spotting, failures, list_events, list_videos, spot_files
from mer_lightning.cli.predict import add_options, is_footage, is_model, parse
from mer_lightning.errors import require
from mer_lightning.io.files import as_cell
from mer_lightning.io.layout import BUILTIN
from mer_lightning.io.outputs import DefaultPage, Output
from mer_lightning.report.text import print_json
from mer_lightning.video.backlog import Session


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mer spot",
        usage="%(prog)s [MODEL] VIDEO [VIDEO ...] [options]",
        description="List the expressions of one or more videos, as CSV or JSON.",
        epilog="MODEL is a checkpoint, or a run, whose models are averaged. Without it, the built-in model is used.",
    )
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="VIDEO",
        help="a file, a folder of numbered frames, or a table with the columns video and subject; with --live also "
        "a camera's number, a named pipe, or - for standard input",
    )
    add_options(parser)
    parser.add_argument("--face", help="whom to follow: left, right, or X,Y in pixels; by default the largest face")
    parser.add_argument(
        "--out",
        type=Path,
        help="the page to write; by default <the video's name>.spot.html here. For several videos it is their list, by "
        "default index.spot.html, and their pages are written beside it",
    )
    parser.add_argument("--traces", type=Path, metavar="FILE.csv", help="also write a table with a row for each frame")
    parser.add_argument("--landmarks", action="store_true", help="add the head's pose and blendshapes to the traces")
    parser.add_argument("--landmarker", metavar="FILE", help="the Face Landmarker's file; by default it is fetched")
    parser.add_argument(
        "--elan", type=Path, metavar="FOLDER", help="also write each video's events for the annotation tool ELAN"
    )
    live = parser.add_argument_group("live")
    live.add_argument("--live", action="store_true", help="print a line of JSON as each event ends; write no file")
    live.add_argument(
        "--serve", action="store_true", help="show the picture and its events on a page, to this machine only"
    )
    live.add_argument("--port", type=int, help="the port of --serve; by default any free one")
    live.add_argument("--record", type=Path, metavar="FILE", help="keep the video in this new file")
    given = parse(parser, arguments)
    has_model = len(given.paths) > 1 and not is_footage(Path(given.paths[0]))
    model, *videos = given.paths if has_model else [BUILTIN, *given.paths]
    for video in videos:
        require(not is_model(Path(video)), f"{video} is a model. Name the video after it.")
    require(given.port is None or given.serve, "--port goes with --serve.")
    require(given.traces or not (given.landmarks or given.landmarker), "--landmarks goes with --traces FILE.csv.")
    if given.live:
        require(len(videos) == 1, "--live takes one video, and perhaps a model before it.")
        require(not given.out, "--live writes no page. Watch it with --serve, or --record the video and spot that.")
        require(not (given.traces or given.elan), "--traces and --elan need a file. --record the video, and spot that.")
        _spot_live(model, videos[0], given)
    else:
        require(not (given.serve or given.record), "--serve and --record go with --live.")
        _spot_files(model, [Path(video) for video in videos], given)


def _spot_files(model: str, videos: list[Path], given: argparse.Namespace) -> None:
    for video in videos:
        require(not _is_live(video), f"{video} is no file. For a pipe or a camera, add --live.")
    listed, is_list = list_videos(videos if len(videos) > 1 else videos[0])
    default_page: Output = DefaultPage.about(videos[0], "spot")
    if is_list:
        index = Output(Path("index.spot.html"), "spot")
        default_page = DefaultPage.about(Path(), "spot", name=index.path.name) if index.obstacle() else index
    spotting = Spotting(
        listed,
        is_list,
        given.fps,
        given.cropped,
        page=Output(given.out, "spot") if given.out else default_page,
        traces=Output(given.traces, "traces") if given.traces else None,
        elan=given.elan,
        landmarks=given.landmarker or given.landmarks,
    )
    spotting.check()
    for output in filter(None, (spotting.page, spotting.traces)):
        require(not _is_standard_output(output.path), f"The events are printed to {output.path} too. Use two files.")
    predictor = load_predictor(model, given.yunet, given.face)
    results = spot_files(predictor, spotting)
    if given.json:
        print_json(results if is_list else results[0])
    else:
        _print_csv(results, event_columns(predictor, spotting))
    require(not failures(results), failures(results))


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    return False


def _is_live(video: Path) -> bool:
    is_named_so = re.fullmatch(r"-|\d+", str(video)) and not video.exists()
    return bool(is_named_so) or video.is_fifo() or video.is_char_device()


def _print_csv(results: list[dict[str, Any]], columns: list[str]) -> None:
    writer = csv.DictWriter(sys.stdout, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for event in list_events(results):
        row = event | {f"p_{name}": f"{value:.4f}" for name, value in (event["probabilities"] or {}).items()}
        writer.writerow({name: as_cell(value) for name, value in row.items()})
    sys.stdout.flush()  # so that a full disk is reported


def _spot_live(model: str, source: str, given: argparse.Namespace) -> None:
    session = Session()
    predictor = load_predictor(model, given.yunet, given.face)
    port = (given.port or 0) if given.serve else None
    events = live_events(predictor, source, given.fps, given.cropped, given.record, port, session)
    try:
        with _stopped_by_signals(session), closing(events):
            for event in events:
                print(json.dumps(event), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would complain as it exits
        raise


@contextmanager
def _stopped_by_signals(session: Session) -> Iterator[None]:
    """Lets Ctrl-C end the frames, so that pending events are still printed. A second Ctrl-C does not wait for that."""
    caught: list[int] = []

    def stop(number: int, frame: object) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)
        session.stop.set()

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, stop))
        yield
    if caught:
        sys.exit(128 + caught[0])
