import pytest

from mer_lightning.cli import main
from tests.helpers import ffmpeg, save_video
from tests.inference.spot_pages import numbered


@pytest.fixture(scope="session")
def final(tiny, tmp_path_factory):
    run = tmp_path_factory.mktemp("final")
    main(["train", *tiny, "--final", f"--out={run}"])
    return run


@pytest.fixture(scope="module")
def avi(tmp_path_factory):
    return save_video(tmp_path_factory.mktemp("numbered") / "a.avi", map(numbered, range(120)))


@pytest.fixture(scope="module")
def mp4(avi):
    return ffmpeg("-i", avi, "-pix_fmt", "yuv420p", avi.with_suffix(".mp4"))


@pytest.fixture(scope="module")
def namesake(avi, tmp_path_factory):
    """Another video of the same name and length."""
    return ffmpeg("-i", avi, "-vf", "reverse", "-pix_fmt", "yuv420p", tmp_path_factory.mktemp("other") / "a.mp4")
