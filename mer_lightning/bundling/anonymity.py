"""Finding what would give an author away: paths, and the names of users and hosts."""

import getpass
import re
import socket
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mer_lightning.io import layout
from mer_lightning.runs.run import Run

# Thousands of machines have these, and so do our own files.
_NOBODYS = {
    *("root", "user", "admin", "administrator", "ubuntu", "runner", "jovyan", "vscode", "app", "shared", "public"),
    *("localhost", "linux", "debian", "server", "node", "gpu", "cpu", "home", "tmp", "data", "test", "train"),
}
_TOP_FOLDERS = (
    *("home", "Users", "root", "mnt", "media", "Volumes", "data", "datasets", "scratch", "tmp"),
    *("work", "workspace", "project", "projects", "content", "kaggle", "nfs", "gpfs", "lustre"),
)
_SYSTEM_FOLDERS = {"bin", "dev", "etc", "lib", "proc", "sys", "usr"}
_HOME = re.compile(r"[/\\](?:home|Users)[/\\]([^/\\]+)")
_OUT_OF_THE_PROJECT = r"(?:\.\.[/\\]+)+(?:home|Users)[/\\][^\s'\",)]*"
_EMAIL = r"\b[\w.+-]+@(?!(?:self|torch|np)\.)[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}\b(?![(\[])"  # and no product of matrices
_SHORT = 4  # letters; such a name counts only as a whole word


class Giveaways:
    """A finder of what no file of a bundle may hold.

    That is any absolute path or e-mail address, and the users and hosts of this machine and of the runs.
    """

    def __init__(self, runs: Sequence[Run], paths: Iterable[str], allowed: Collection[str]) -> None:
        """Collects what to look for.

        `paths` are those of the runs' settings, and the author lets those `allowed` pass.
        """
        places = [*paths, str(Path.cwd()), *(str(run.folder) for run in runs)]
        names = {*_names_here(), *(name for run in runs for name in _names_in(run))}
        names |= {name for place in places for name in _HOME.findall(place)}
        self._allowed = {word.casefold() for word in allowed}
        kept = {name.casefold() for name in names if len(name) > 1} - _NOBODYS
        patterns = [_any_path(places), _OUT_OF_THE_PROJECT, _EMAIL, *map(_name, sorted(kept, key=len, reverse=True))]
        self._pattern = re.compile("|".join(patterns), re.IGNORECASE)

    def in_text(self, text: str) -> list[str]:
        found = self._pattern.findall(text)
        return list(dict.fromkeys(one for one in found if one.casefold() not in self._allowed))

    def in_files(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """Returns each giveaway with the first place that has it, in a file or in a file's name."""
        places: dict[str, str] = {}
        for name, content in files.items():
            for found in self.in_text(name):
                places.setdefault(found, f"the name {name}")
            text = content.decode(errors="replace")
            for found in self.in_text(text):
                match = next(one for one in self._pattern.finditer(text) if one[0] == found)
                line = text.count("\n", 0, match.start()) + 1
                places.setdefault(found, f"{name}, line {line}")
        return places


def _names_here() -> Iterator[str]:
    with suppress(KeyError, OSError):  # a container's user may have no name
        yield getpass.getuser()
    yield Path.home().name
    yield from _forms_of(socket.gethostname())


def _names_in(run: Run) -> Iterator[str]:
    """Yields the hosts that trained a run's folds, and its W&B account."""
    for log in run.folder.glob(layout.FOLD_FOLDERS + layout.LOG):
        for host in re.findall(r"started on (\S+), process", log.read_text(errors="replace")):
            yield from _forms_of(host)
    yield run.settings["wandb"].get("entity") or ""


def _forms_of(host: str) -> tuple[str, str]:
    first = host.partition(".")[0]
    return host, "" if first.isdigit() else first


def _name(name: str) -> str:
    return re.escape(name) if len(name) > _SHORT else rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])"


def _any_path(known: Iterable[str]) -> str:
    """A pattern for absolute paths. It goes by their first folder, since code also divides, and joins paths."""
    tops = {*_TOP_FOLDERS, *(path.name for path in Path("/").iterdir())}
    tops |= {path.split("/")[1] for path in known if path.startswith("/")}
    folders = "|".join(map(re.escape, sorted(tops - _SYSTEM_FOLDERS - {""})))
    starts = rf"/(?:{folders})\d*/", r"~[/\\]", r"[A-Z]:[/\\]+(?=[\w ]+[/\\])", r"\\\\[\w.-]{3,}\\"
    return rf"(?<![\w.)\]}}])(?:{'|'.join(starts)})[^\s'\",)]*"
