"""`mer export`: write a trained model as an ONNX file."""

import argparse
import json
from pathlib import Path

from mer_lightning.api.trained_models import export
from mer_lightning.cli import add_trust_code
from mer_lightning.io.layout import BUILTIN


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mer export", description="Write a neural model as one ONNX file, and check that in ONNX Runtime."
    )
    parser.add_argument(
        "model",
        nargs="?",
        default=BUILTIN,
        metavar="MODEL",
        help="a checkpoint, or a run, whose models are averaged (default: %(default)s)",
    )
    parser.add_argument("--out", type=Path, default="model.onnx", help="the file to write (default: %(default)s)")
    add_trust_code(parser)
    given = parser.parse_args(arguments)

    exported = export(given.model, given.out)
    print(f"Wrote {exported.path} ({exported.path.stat().st_size / 1e6:.3g} MB).")
    for kind in ("inputs", "outputs"):
        tensors = json.loads(exported.metadata[kind]).items()
        shapes = (f"{name} ({', '.join(map(str, tensor['shape']))})" for name, tensor in tensors)
        print(f"{kind.capitalize()}: {', '.join(shapes)}")
    print(f"Classes: {', '.join(json.loads(exported.metadata['classes']))}")
    print(f"On made-up batches, ONNX Runtime differs from the model by at most {exported.difference:.1e}.")
    print("Preprocessing stays outside the graph: mer_lightning.onnx_inputs gives the inputs for a video.")
