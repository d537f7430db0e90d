"""`mer prepare`: fill the cache and fetch pretrained weights, with the same settings as `mer train`."""

from mer_lightning import api
from mer_lightning.cli.train import read_settings


def main(arguments: list[str]) -> None:
    prepared = api.prepare(read_settings("prepare", arguments))
    print("{clips} clips are ready; the cache is {cache}.".format(**prepared))
    if prepared["pretrained"]:
        print("The pretrained weights are ready.")
