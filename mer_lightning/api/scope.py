"""What surrounds every call, from Python or from the shell."""

from collections.abc import Iterator
from contextlib import contextmanager

from mer_lightning import own_code
from mer_lightning.names import importing_from_here
from mer_lightning.progress import showing_messages


@contextmanager
def reading() -> Iterator[None]:
    own_code.forget()  # in a notebook, the user's code may have changed since the last call
    with showing_messages(), importing_from_here():
        yield


@contextmanager
def computing() -> Iterator[None]:
    from mer_lightning.training import process

    with reading(), process.restored():
        yield
