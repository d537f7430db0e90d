"""Limiting libraries to one thread.

Work on one face is too small to split: threads would mostly wait for each other, above all on a busy machine.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import torch
from threadpoolctl import threadpool_limits


@contextmanager
def one_torch_thread() -> Iterator[int]:
    """Limits torch to one thread within the block, and yields its usual number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield threads
    finally:
        torch.set_num_threads(threads)


@contextmanager
def one_thread_each() -> Iterator[int]:
    """Limits torch, OpenCV and the decoders to one thread, for when each of our threads has a clip of its own.

    Yields torch's usual number of threads.
    """
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with one_torch_thread() as threads:
            yield threads
    finally:
        cv2.setNumThreads(opencv_threads)


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Limits the threads of torch, and of the BLAS and OpenMP libraries that NumPy and scikit-learn bring."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with threadpool_limits(threads):
            yield
    finally:
        torch.set_num_threads(before)
