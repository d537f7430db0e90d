import pytest

from mer_lightning.runs.sweep_folder import write_sweep
from tests.helpers import parse
from tests.report.invented import invent_run


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A sweep of α and λ and three baselines, on three datasets; and a partial run beside them."""
    folder = tmp_path_factory.mktemp("study")
    shared = {"datasets": ("samm", "smic", "casme2")}
    config = parse(["--config=ds3dcnn_smic"])
    for number, (alpha, weight) in enumerate([(10, 1), (10, 15), (20, 1), (20, 15)]):
        own = config.changed(preprocess={"magnify": config["preprocess"]["magnify"] | {"alpha": alpha}})
        trial = folder / f"runs/sweep/ds3dcnn_smic-0000000{number}"
        invent_run(own, trial, 0.4 + 0.1 * number, seeds=2, domain_weight=weight, **shared)
    space = {"preprocess.magnify.alpha": {"values": [10, 20]}, "model.domain_weight": {"values": [1, 15]}}
    write_sweep(folder / "runs/sweep", method="grid", parameters=space)
    for name, skill, epochs in (("ststnet", 0.9, 1), ("sssnet", 0.5, 10), ("linear", 0.1, 15)):
        flags = [f"--config=maps_{name}", f"--trainer.max_epochs={epochs}", f"--leak_gauge={name == 'sssnet'}"]
        invent_run(parse(flags), folder / f"runs/maps_{name}-12345678", skill, **shared)
    invent_run(config, folder / "cut", 0.5, finished=4, **shared)
    return folder
