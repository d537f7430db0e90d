"""Loading OpenCV, and refusing another build than ours.

All of OpenCV's wheels write to one folder, `cv2`, so the last one installed wins, whatever pip believes.
"""

import os
import sys

from mer_lightning.errors import UserError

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
