"""Makes the built-in model's weights again: its motion networks from nothing but code, or its appearance network."""

import argparse
from pathlib import Path

from benchmarks.weights.pretraining import CLIPS, STEPS, make
from mer_lightning.io.files import replacing
from mer_lightning.models.builtin import shipped
from mer_lightning.models.checkpoint import read_checkpoint, the_checkpoint_in
from mer_lightning.preprocess.faces import appearance
from mer_lightning.progress import log, show_messages


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.weights.builtin", description=__doc__)
    parser.add_argument("--out", type=Path, help="by default the package's own file")
    parser.add_argument("--clips", type=int, default=CLIPS, help="how many to film")
    parser.add_argument("--steps", type=int, default=STEPS, help="of training, for each of the networks")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--appearance", type=Path, metavar="RUN", help="instead, store the network of a run of the preset appearance"
    )
    given = parser.parse_args()
    show_messages()
    out = given.out or (appearance.WEIGHTS if given.appearance else shipped.WEIGHTS)
    if given.appearance:
        _store_appearance(given.appearance, out)
    else:
        shipped.write(make(given.clips, given.steps, given.seed), out)
    log.info("Wrote %s.", out)


def _store_appearance(run: Path, out: Path) -> None:
    stored = read_checkpoint(the_checkpoint_in(run))["state_dict"]
    weights = {name.removeprefix("appearance."): tensor for name, tensor in stored.items()}
    appearance.Appearance().load_state_dict(weights)  # which refuses any other network
    with replacing(out) as partial:
        partial.write_bytes(shipped.packed(weights))


if __name__ == "__main__":
    main()
