"""Running one check of the machine. A check that passes returns what it found, and one that fails raises."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from mer_lightning.errors import UserError

Check = Callable[[], str]
_SECRET_VARIABLES = re.compile(r"KEY|TOKEN|SECRET|PASSW|JWT")
# The login within an address, and the keys of W&B and Hugging Face.
_SECRETS = re.compile(r"(?<=://)[^/\s@]+(?=@)|\b[0-9a-f]{40}\b|\b(?:wandb_v1|hf)_[\w-]{30,}")


class Absent(Exception):
    """The thing to be checked is not here, and runs can do without it."""


@dataclass(frozen=True)
class Finding:
    """The result of one check, with a sentence of `detail`."""

    name: str
    status: Literal["ok", "absent", "failed"]
    detail: str
    seconds: float


def examine(name: str, check: Check) -> Finding:
    started = time.perf_counter()
    status: Literal["ok", "absent", "failed"]
    try:
        status, detail = "ok", check()
    except Absent as error:
        status, detail = "absent", str(error)
    except UserError as error:
        status, detail = "failed", str(error)
    except Exception as error:
        status, detail = "failed", f"{type(error).__name__}: {error}"
    return Finding(name, status, _without_secrets(detail), round(time.perf_counter() - started, 2))


def _without_secrets(text: str) -> str:
    """Hides keys and passwords, since findings quote other programs' errors and are pasted into bug reports."""
    for name, value in os.environ.items():
        if _SECRET_VARIABLES.search(name.upper()) and len(value) >= 8:
            text = text.replace(value, "***")
    return _SECRETS.sub("***", text)
