"""`mer check`: correct a study's spotted events in a browser."""

import argparse
import threading
from contextlib import suppress
from pathlib import Path

from mer_lightning import api


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mer check",
        description="Correct spotted events in a browser. Every edit is written to FOLDER/corrected.csv.",
    )
    parser.add_argument("folder", nargs="?", default=Path(), type=Path, help="the folder with the pages of mer spot")
    parser.add_argument("tables", nargs="*", type=Path, help="tables that pages of release 0.2 have downloaded")
    parser.add_argument("--port", type=int, default=0, help="by default any free one")
    given = parser.parse_args(arguments)
    with api.check(given.folder, tables=given.tables, port=given.port) as server, suppress(KeyboardInterrupt):
        print(f"Open {server.url} in a browser on this machine. Ctrl-C ends the command.", flush=True)
        threading.Event().wait()
