"""Reading users' image files as 8-bit pictures, and their .npy files, whose pickled objects are never read."""

import os
import sys
from pathlib import Path

import cv2
import numpy as np

from mer_lightning.errors import UnusableClip, UserError

# Loading OpenCV, and refusing another build than ours.
#
# All of OpenCV's wheels write to one folder, `cv2`, so the last one installed wins, whatever pip believes.

MAX_PIXELS = 8192 * 4320
_OLDEST = 5, 1
_WHEEL = "opencv-contrib-python-headless>=5.1"  # as in pyproject.toml, which gives the reasons


def require_opencv() -> str:
    """The version of the OpenCV that is loaded, which must be recent and have the contrib modules."""
    # OpenCV reads these once. Its own complaints would repeat ours without naming the clip.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PIXELS))
    try:
        import cv2

        version: str = cv2.__version__
    except (ImportError, AttributeError) as error:  # uninstalling any one wheel takes the files of all
        raise _refusal(f"cannot be loaded ({error})") from error
    if tuple(map(int, version.split(".")[:2])) < _OLDEST:
        raise _refusal(f"is version {version}, which is too old")
    if not hasattr(cv2, "optflow"):
        raise _refusal(f"{version} lacks the contrib modules")
    return version


def _refusal(fault: str) -> UserError:
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return UserError(
        f"OpenCV {fault}. Another OpenCV package has probably replaced ours. Run this, and restart any notebook:\n"
        f'  {python} -m pip install --force-reinstall --no-deps "{_WHEEL}"'
    )


require_opencv()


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
