"""Context managers that set up the process for a call, and put it back afterwards."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from mer_lightning import own_code
from mer_lightning.import_paths import importing_from_here
from mer_lightning.io.opencv import require_opencv
from mer_lightning.own_code.copies import trusting
from mer_lightning.progress import showing_messages

is_whole_process = False  # the `mer` command sets it; a user's own process keeps its collector as it is


@contextmanager
def importing() -> Iterator[None]:
    """Keeps the garbage collector off the million objects that importing torch and Lightning makes.

    They live to the end, and searching them takes a second during the imports and another at the exit.
    """
    if not is_whole_process:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def reading(trust_code: bool = False) -> Iterator[None]:
    """Surrounds every call: it shows our messages, and lets the user's modules be imported from the current folder.

    With `trust_code`, a run's own copy of them comes first.
    """
    own_code.forget()  # in a notebook, the user's code may have changed since the last call
    try:
        with showing_messages(), importing_from_here(), trusting(trust_code):
            yield
    except ImportError as error:
        if error.name == "cv2":
            require_opencv()  # which says how to mend it
        raise


@contextmanager
def computing(trust_code: bool = False) -> Iterator[None]:
    """Surrounds a call that uses torch, and puts back the threads, random states and settings that it changes."""
    require_opencv()
    from mer_lightning.training import process

    with reading(trust_code), process.restored():
        yield
