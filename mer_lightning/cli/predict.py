"""`mer predict`: classify new clips with a trained model."""

import argparse
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mer_lightning.api.inference import classify
from mer_lightning.cli import add_trust_code
from mer_lightning.errors import require
from mer_lightning.io import layout
from mer_lightning.io.folders import VIDEO_SUFFIXES, images, videos
from mer_lightning.readers.unlabelled import is_manifest
from mer_lightning.report.text import print_json, print_table


def add_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that `mer predict` and `mer spot` share."""
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--cropped", action="store_true", help="the frames show only the face, so skip detection")
    parser.add_argument(
        "--fps", type=float, help="the rate at which the frames were taken, if it is not the file's own"
    )
    parser.add_argument("--yunet", metavar="FILE", help="detect faces with this YuNet ONNX file")
    add_trust_code(parser)


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    """Parses options that may stand among the paths.

    All words after `--` are paths, which `parse_intermixed_args` alone gets wrong.
    """
    end = arguments.index("--") if "--" in arguments else len(arguments)
    paths = [f"./{word}" if word.startswith("-") and word != "-" else word for word in arguments[end + 1 :]]
    return parser.parse_intermixed_args([*arguments[:end], *paths])


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mer predict",
        usage="%(prog)s [MODEL] FILE [FILE ...] [options]",
        description="Classify clips that each show one expression.",
        epilog="MODEL is a checkpoint, or a run, whose models are averaged. Without it, the built-in model is used.",
    )
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="FILE", help="videos, frame folders, pictures, arrays, or a manifest"
    )
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="also save the table in this file")
    add_options(parser)
    for name, default in (("onset", "the first"), ("apex", "found from the motion"), ("offset", "the last")):
        parser.add_argument(f"--{name}", type=int, metavar="FRAME", help=f"the {name} frame; by default {default}")
    given = parse(parser, arguments)

    model, files = _model_and_files(given.paths)
    annotation = given.onset, given.apex, given.offset
    requests, results = classify(files, model, given.fps, given.cropped, annotation, given.yunet, given.out)
    pairs = list(zip(requests, results, strict=True))
    failed = [request.place for request, result in pairs if "error" in result]
    if given.json:
        print_json(results)
    elif rows := [_row(request.names, result) for request, result in pairs if "error" not in result]:
        header = list(dict.fromkeys(column for row in rows for column in row))
        print_table(header, ([row.get(column, "") for column in header] for row in rows))
    require(not failed, f"{len(failed)} of {len(results)} could not be classified: {', '.join(failed)}.")


def _model_and_files(paths: list[Path]) -> tuple[Path, list[Path]]:
    """Tells the model from the files.

    The first of several paths is the model unless it is footage, so that a mistyped run never gives way to `builtin`.
    """
    first, *others = paths
    if others and not is_footage(first):
        return first, others
    for path in paths:
        require(not is_model(path), f"{path} is a model. Name the videos after it.")
    return Path(layout.BUILTIN), paths


def is_footage(path: Path) -> bool:
    is_file = path.is_file() or path.suffix.lower() in VIDEO_SUFFIXES  # a missing video is no model either
    return not is_model(path) and (is_file or bool(images(path) or videos(path)))


def is_model(path: Path) -> bool:
    if str(path) == layout.BUILTIN or path.suffix in (".ckpt", ".pt", ".pth", ".onnx", ".safetensors"):
        return True
    if path.is_file():  # opening a pipe would wait for its writer
        return zipfile.is_zipfile(path) and not is_manifest(path)  # a workbook is a zip file too
    return any((path / name).exists() for name in (layout.RUN, layout.WEIGHTS))


def _row(names: Mapping[str, object], result: dict[str, Any]) -> dict[str, Any]:
    row = {column: "" if name is None else name for column, name in names.items()}
    row["prediction"] = result["prediction"] or "(no class)"
    row |= {f"p_{name}": f"{probability:.3f}" for name, probability in (result["probabilities"] or {}).items()}
    if "units" in result:
        row["action units"] = result["units"]
    if "frames" in result:
        row |= {"apex": result["apex"], "frames": f"{result['frames'][0]}-{result['frames'][-1]}"}
    return row
