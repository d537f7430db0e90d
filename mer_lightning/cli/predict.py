"""`mer predict`: classify new clips with a trained model."""

import argparse
from pathlib import Path
from typing import Any

from mer_lightning.cli.output import print_json, print_table
from mer_lightning.errors import UnusableClip, require
from mer_lightning.progress import log


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN_OR_CHECKPOINT", help="a run's models are averaged")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--cropped", action="store_true", help="the frames show only the face, so skip detection")
    parser.add_argument("--fps", type=frame_rate, help="the rate at which the frames were taken")
    parser.add_argument("--yunet", metavar="FILE", help="detect faces with this YuNet ONNX file")


def frame_rate(text: str) -> float:
    require(0 < float(text) < 1e6, f"--fps is {text}, but must be positive.")
    return float(text)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mer predict", description="Classify clips that each show one expression.")
    add_model_options(parser)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="videos, frame folders or pictures")
    for name, default in (("onset", "the first frame"), ("apex", "spotted"), ("offset", "the last frame")):
        parser.add_argument(f"--{name}", type=int, metavar="FRAME", help=f"by default {default}")
    given = parser.parse_args(arguments)
    marks = given.onset, given.apex, given.offset
    known = [0, *(mark for mark in marks if mark is not None)]
    require(known == sorted(known), "--onset, --apex and --offset must be 0 or more, and in that order.")

    from mer_lightning.inference.predict import Predictor
    from mer_lightning.training import process

    process.configure(None)
    predictor, results = Predictor(given.model, given.yunet), list[dict[str, Any]]()
    if len(predictor.models) > 1:
        log.info("Averaging %d models.", len(predictor.models))
    for file in given.files:
        try:
            results.append(predictor.predict_file(file, given.fps, given.cropped, marks))
            for note in results[-1]["notes"]:
                log.warning("%s: %s.", file, note)
        except UnusableClip as error:
            hint = "; if it is a crop of the face, add --cropped" * (
                "no face was found" in str(error) and not given.cropped
            )
            log.error("%s: %s%s.", file, error, hint)
            results.append({"file": str(file), "prediction": None, "probabilities": None, "error": str(error)})
    if given.json:
        print_json(results)
    elif rows := [_row(result) for result in results if "error" not in result]:
        header = list(dict.fromkeys(column for row in rows for column in row))
        print_table(header, ([row.get(column, "") for column in header] for row in rows))
    failed = [result["file"] for result in results if "error" in result]
    require(not failed, f"{len(failed)} of {len(results)} could not be classified: {', '.join(failed)}.")


def _row(result: dict[str, Any]) -> dict[str, Any]:
    row = {"file": result["file"], "prediction": result["prediction"] or "(no class)"}
    row |= {f"p_{name}": f"{probability:.3f}" for name, probability in (result["probabilities"] or {}).items()}
    if "action_units" in result:
        row["action units"] = "+".join(
            unit for unit, probability in result["action_units"].items() if probability > 0.5
        )
    if "frames" in result:
        row |= {"apex": result["apex"], "frames": f"{result['frames'][0]}-{result['frames'][-1]}"}
    return row
