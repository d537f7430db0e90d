"""How much memory this process has needed, and how much more it may take. All is in bytes, and for Linux."""

from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")


def resident() -> int:
    return psutil.Process().memory_info().rss


def peak() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def available() -> int:
    """A container or a SLURM job is allowed less than the machine has."""
    return min([psutil.virtual_memory().available, *(limit - resident() for limit in _limits())])


def _limits() -> list[int]:
    """Of this process's control group and those above it, in either version's layout."""
    files = []
    for line in _OWN_GROUPS.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller in ("", "memory"):
            group = Path(name.lstrip("/"))
            file = "memory.limit_in_bytes" if controller else "memory.max"
            files += [_CGROUPS / controller / folder / file for folder in (group, *group.parents)]
    texts = [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdigit()]
