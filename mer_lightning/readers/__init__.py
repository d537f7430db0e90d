"""One plain function a dataset: its root -> clips and problems."""

from collections.abc import Callable
from pathlib import Path

from mer_lightning.clip import Listing
from mer_lightning.errors import UserError, require
from mer_lightning.labels import Scheme
from mer_lightning.readers import casme2, ckplus, fer2013, manifest, maps, meview, samm, smic

Reader = Callable[[Path], Listing]

READERS: dict[str, Reader] = {
    "samm": samm.read,
    "smic": smic.read,
    "ckplus": ckplus.read,
    "casme2": casme2.read,
    "meview": meview.read,
    "fer2013": fer2013.read,
    "maps": maps.read,
    "manifest": manifest.read,
}


def default_labels(kind: str) -> Scheme:
    return "megc2019" if kind in ("samm", "smic", "ckplus", "casme2", "meview", "maps") else "original"


def read(reader: Reader, root: str | Path) -> Listing:
    """Runs a reader, with the checks that hold for all. Clips come sorted, so that row order never matters."""
    path = Path(root).expanduser().absolute()
    require(path.exists(), f"{path} does not exist. Give the folder or file that holds the dataset.")
    listing = reader(path)
    if not listing.clips:
        reasons = "".join(f"\n  {problem.clip}: {problem.message}" for problem in listing.problems[:10])
        raise UserError(f"No usable clip was found in {path}.{reasons}")
    listing.clips.sort(key=lambda clip: clip.name)
    listing.problems.sort(key=lambda problem: problem.clip)
    for clip, following in zip(listing.clips, listing.clips[1:], strict=False):
        require(clip.name != following.name, f"{path} has the clip {clip.name} twice. Remove or rename one.")
    return listing
