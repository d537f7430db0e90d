"""Reading users' image files as 8-bit pictures, and their .npy files, whose pickled objects are never read."""

from pathlib import Path

import numpy as np

from mer_lightning.errors import UnusableClip
from mer_lightning.io.opencv import MAX_PIXELS, require_opencv

require_opencv()

import cv2  # noqa: E402

MAX_ARRAY_BYTES = 256_000_000


def read_image(file: Path | bytes, colour: bool = False) -> np.ndarray:
    """Reads an image file as uint8: grey (H, W), or with `colour` RGB (H, W, 3)."""
    image = read_as_stored(file, colour)
    return to_bytes(image, int(image.max()))


def read_frame(file: Path) -> np.ndarray:
    """Reads a frame (H, W) with the very grey that a video gives for it. Each decoder's own grey rounds differently."""
    if file.suffix.lower() in (".jpg", ".jpeg"):  # it is no exact copy of anything, and decodes faster as grey
        return read_as_stored(file)
    image = _decode(file, cv2.IMREAD_ANYCOLOR)
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def read_as_stored(file: Path | bytes, colour: bool = False) -> np.ndarray:
    """Reads an image file as `read_image` does, but gives a 16-bit file as uint16."""
    return _decode(file, cv2.IMREAD_COLOR_RGB if colour else cv2.IMREAD_GRAYSCALE)


def _decode(file: Path | bytes, mode: int) -> np.ndarray:
    name = file if isinstance(file, Path) else "the embedded image"
    try:
        data = np.frombuffer(file.read_bytes() if isinstance(file, Path) else file, np.uint8)
        image = cv2.imdecode(data, cv2.IMREAD_ANYDEPTH | mode)
    except OSError as error:
        raise UnusableClip(f"{name} cannot be read: {error.strerror}") from error
    except cv2.error:
        image = None
    if image is None:
        raise UnusableClip(f"{name} is damaged, not a picture, or larger than {MAX_PIXELS:,} pixels")
    if image.dtype not in (np.uint8, np.uint16):
        raise UnusableClip(f"{name} has pixels of type {image.dtype}; save it with 8 or 16 bits a channel")
    check_size(name, *image.shape[:2])
    return image


def mapped_array(path: Path) -> np.ndarray:
    """Opens a .npy file, of which only the header is read until values are asked for."""
    try:
        if (size := path.stat().st_size) > MAX_ARRAY_BYTES:
            raise UnusableClip(f"{path} holds {size:,} bytes, more than the limit of {MAX_ARRAY_BYTES:,} for an array")
        return np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise UnusableClip(f"{path} cannot be read: {error.strerror}") from error
    except (ValueError, OverflowError, SyntaxError) as error:
        raise UnusableClip(
            f"{path} is damaged, is no .npy file, or holds pickled objects, which are not read"
        ) from error


def to_bytes(image: np.ndarray, brightest: int) -> np.ndarray:
    """Keeps the top eight bits that `brightest` uses: lab cameras store 10, 12 or 14 bits in 16-bit files."""
    if image.dtype == np.uint8:
        return image
    bits = max(8, brightest.bit_length())
    return (image >> (bits + bits % 2 - 8)).clip(max=255).astype(np.uint8)


def is_blank(picture: np.ndarray) -> bool:
    """Whether a picture is of one colour, but for a trace of noise."""
    return cv2.meanStdDev(picture)[1].max() < 1


def check_size(name: object, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise UnusableClip(f"{name} is {width}x{height}, more than the limit of {MAX_PIXELS:,} pixels")
