"""Keeping a bundle anonymous: stand-ins for its paths, and the search for anything that names its author."""

import getpass
import re
import socket
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from mer_lightning.config.execution import Launch, Tracking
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


_ABSOLUTE = re.compile(r"/[^/]|~\w*[/\\]|\\\\\w|[A-Za-z]:[/\\]")


class StandIns:
    """The words that stand for the author's paths in a bundle, such as DATA_ROOT. Each path has one.

    Args:
        repeated: Where the reviewer will train each run again. A path into such a run then leads there.

    Attributes:
        words: The word for each path.
        keys: For each word, the setting that first had it.
    """

    def __init__(self, repeated: Mapping[Path, str]) -> None:
        self._repeated = repeated
        self.words: dict[str, str] = {}
        self.keys: dict[str, str] = {}

    def in_settings(self, settings: Mapping[str, Any], file_keys: Collection[str] = ()) -> dict[str, Any]:
        """Returns a run's settings, made fit for anyone's machine.

        Those of `file_keys` name a file, even by a relative path.
        """
        launch = Launch(tf32=settings["launch"].get("tf32", False))  # which changes results, if only by rounding
        neutral = {**settings, "out": None, "launch": asdict(launch), "wandb": asdict(Tracking())}
        if "cache" in (arguments := settings["data"]["init_args"]):
            neutral["data"] = settings["data"] | {"init_args": arguments | {"cache": None}}
        return self.replaced(neutral, "", file_keys)

    def replaced(self, value: Any, key: str = "", file_keys: Collection[str] = ()) -> Any:
        """Returns a setting's value with a word for each path in it. `key` is the setting's dotted name."""
        if isinstance(value, Mapping):
            keys = {name: key if name == "init_args" else f"{key}.{name}".lstrip(".") for name in value}
            return {name: self.replaced(item, keys[name], file_keys) for name, item in value.items()}
        if isinstance(value, list):
            return [self.replaced(item, key, file_keys) for item in value]
        if isinstance(value, str) and (_ABSOLUTE.match(value) or key in file_keys):
            return self._for_path(value, key)
        return value

    def _for_path(self, path: str, key: str) -> str:
        place = Path(path).resolve()
        for folder, again in self._repeated.items():
            if place.is_relative_to(folder):
                return Path(again, place.relative_to(folder)).as_posix()
        if path not in self.words:
            word = re.sub(r"[^A-Z0-9]+", "_", key.upper())
            numbered = (f"{word}_{number}" if number > 1 else word for number in count(1))
            self.words[path] = next(one for one in numbered if one not in self.keys)
            self.keys[self.words[path]] = key
        return self.words[path]
