"""`mer predict`: classify new clips with a trained model."""

import argparse
from pathlib import Path
from typing import Any

from mer_lightning.api.inference import load_predictor, predict_files
from mer_lightning.errors import require
from mer_lightning.report.text import print_json, print_table


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN_OR_CHECKPOINT", help="a run's models are averaged")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--cropped", action="store_true", help="the frames show only the face, so skip detection")
    parser.add_argument("--fps", type=float, help="the rate at which the frames were taken")
    parser.add_argument("--yunet", metavar="FILE", help="detect faces with this YuNet ONNX file")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mer predict", description="Classify clips that each show one expression.")
    add_model_options(parser)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="videos, frame folders, pictures or arrays")
    for name, default in (("onset", "the first frame"), ("apex", "spotted"), ("offset", "the last frame")):
        parser.add_argument(f"--{name}", type=int, metavar="FRAME", help=f"by default {default}")
    given = parser.parse_args(arguments)

    predictor = load_predictor(given.model, given.yunet)
    results = predict_files(predictor, given.files, given.fps, given.cropped, (given.onset, given.apex, given.offset))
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
    # A model of units has them as its prediction already.
    if units := {unit: p for unit, p in result.get("action_units", {}).items() if f"p_au{unit}" not in row}:
        row["action units"] = "+".join(unit for unit, probability in units.items() if probability > 0.5)
    if "frames" in result:
        row |= {"apex": result["apex"], "frames": f"{result['frames'][0]}-{result['frames'][-1]}"}
    return row
