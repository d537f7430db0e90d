"""`mer prepare`: fill the cache, with the same settings as `mer train`."""

from mer_lightning.cli.settings_help import read_settings
from mer_lightning.config.resolve import resolve
from mer_lightning.progress import log
from mer_lightning.training import process
from mer_lightning.training.ranks import Ranks


def main(arguments: list[str]) -> None:
    config = resolve(read_settings("prepare", arguments))
    process.configure(config.launch.threads)
    data = config.datamodule()
    devices = config["trainer"]["devices"]
    alone = config.changed(trainer={"devices": devices[:1] if isinstance(devices, list) else 1, "num_nodes": 1})
    corpus = data.load(Ranks(alone).device)
    for problem in corpus.problems:
        if problem.kind in ("unusable", "repaired", "ignored"):
            log.warning("%s: %s%s", problem.clip, problem.message, " (left out)" if problem.kind == "unusable" else "")
    print(f"{len(corpus.clips)} clips are ready; the cache is {data.cache}.")
