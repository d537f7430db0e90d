import pytest

from mer_lightning.cli import main


@pytest.fixture(scope="session")
def final(tiny, tmp_path_factory):
    run = tmp_path_factory.mktemp("final")
    main(["train", *tiny, "--final", f"--out={run}"])
    return run
