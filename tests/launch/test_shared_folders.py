"""File systems as clusters have them, by changing what the system calls answer."""

import errno
import fcntl
import os
from pathlib import Path

import pytest

from mer_lightning.errors import UserError
from mer_lightning.io.files import wait_until_visible


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_is_refused(tiny, tmp_path, refusal, monkeypatch, number):
    def flock(*arguments):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    assert "has no locks" in refusal("train", *tiny, f"--out={tmp_path}")
    assert not (tmp_path / "run.json").exists()


def test_a_file_is_found_that_nfs_remembers_as_missing(tmp_path, monkeypatch):
    opened = []
    scandir, exists = os.scandir, Path.exists
    monkeypatch.setattr(os, "scandir", lambda folder: opened.append(folder) or scandir(folder))
    monkeypatch.setattr(Path, "exists", lambda path: path.parent in opened and exists(path))
    (tmp_path / "run.json").touch()
    assert not (tmp_path / "run.json").exists()
    wait_until_visible(tmp_path / "run.json", seconds=0)
    with pytest.raises(UserError, match="shared file system"):
        wait_until_visible(tmp_path / "unshared/run.json", seconds=0)
