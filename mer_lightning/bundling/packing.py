"""Packing run folders into a bundle, which is refused if it would give the author away."""

import io
import zipfile
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mer_lightning.bundling.anonymity import Giveaways, StandIns
from mer_lightning.bundling.contents import AGAIN, RUNS, Member, member, names_for, write_run, write_sweep_of
from mer_lightning.bundling.readme import notes_on, readme
from mer_lightning.errors import require
from mer_lightning.io.files import write_text
from mer_lightning.progress import log
from mer_lightning.runs.run import Run

_MOST_NAMED = 20
_UNIX = 3  # a zip's code for the system that made it


def pack(folders: Sequence[Path], code: Sequence[Path], allowed: Collection[str]) -> bytes:
    """Makes the zip file of these runs. `mer.bundle` describes the arguments."""
    names = names_for(folders)
    stand_ins = StandIns({folder: f"{AGAIN}/{name}" for folder, name in names.items()})
    members = [member(Run(folder), name, stand_ins, code) for folder, name in names.items()]
    members = sorted(members, key=partial(_stage, members=members))
    giveaways = Giveaways([one.run for one in members], stand_ins.words, allowed)
    with TemporaryDirectory() as temporary:
        root = Path(temporary)
        for one in members:
            write_run(one, root / RUNS / one.name, giveaways)
            write_sweep_of(one, root / RUNS / one.name, stand_ins)
        write_text(root / "README.md", readme(members, stand_ins))
        paths = sorted(filter(Path.is_file, root.rglob("*")))
        files = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
    _refuse(giveaways.in_files(files))
    for note in notes_on(members):
        log.warning("%s", note)
    return _zipped(files)


def _stage(one: Member, members: Sequence[Member]) -> int:
    """Counts the runs of the bundle that must be trained before this one, each for the next one's initial weights."""
    for stage in range(len(members)):
        weights = Path(one.settings["model"]["init_args"].get("initial_weights") or "")
        earlier = [other for other in members if weights.is_relative_to(Path(AGAIN, other.name))]
        if not earlier:
            return stage
        one = earlier[0]
    return len(members)


def _refuse(places: Mapping[str, str]) -> None:
    lines = "".join(f"\n  {found} in {place}" for found, place in list(places.items())[:_MOST_NAMED])
    require(
        not places,
        f"The bundle would hold a path, an e-mail address, or the name of a user or a host:{lines}\n"
        "Your code is never altered for you: take these out of a source file, and give it with --code FILE. Rename a "
        "run's folder. If one of them gives nothing away, let it pass with --allow WORD.",
    )


def _zipped(files: Mapping[str, bytes]) -> bytes:
    """Makes a zip archive of the files, with no dates, owners or modes of the author's."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = _UNIX
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, text, zipfile.ZIP_DEFLATED)
    return content.getvalue()
