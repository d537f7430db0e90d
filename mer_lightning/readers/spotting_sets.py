"""The datasets of long videos, by name."""

import re

from mer_lightning.errors import require_setting
from mer_lightning.readers.casme_squared import CASMESquared
from mer_lightning.readers.long_manifest import LongManifest
from mer_lightning.readers.long_videos import LongVideos
from mer_lightning.readers.samm_long import SAMMLong

SPOTTING_SETS = {dataset.kind: dataset for dataset in (SAMMLong, CASMESquared, LongManifest)}


def spotting_set(name: object, task: object) -> LongVideos | None:
    """None if clips are meant. A manifest holds long videos only if the `task` is spotting."""
    plain = re.sub(r"[ _-]", "", str(name).casefold())
    found = next((dataset for dataset in SPOTTING_SETS.values() if re.fullmatch(dataset.names, plain)), None)
    if task != "spotting" and found in (None, LongManifest):
        return None
    require_setting(task in (None, "spotting"), f"{name} holds long videos, which serve only the task spotting.")
    require_setting(found, f"'{name}' is no dataset of long videos. Name one of {', '.join(SPOTTING_SETS)}.")
    return found() if found else None
