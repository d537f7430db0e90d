"""The .eaf files of the annotation tool ELAN, written from spotted events and read as a table in seconds.

An annotation that we write has a companion on the tier `unchecked`, which repeats its label and times. It counts as a
person's once that companion is deleted, or it has another label.
"""

import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from pympi.Elan import Eaf, to_string

from mer_lightning.errors import UserError, require
from mer_lightning.io import folders
from mer_lightning.io.sheets import MAX_BYTES, Row
from mer_lightning.readers.checked import Only

_AUTHOR = "mer-lightning"  # without a version in the files of release 0.2, which named the participant after the video
_EVENTS = "expression"
_UNCHECKED = "unchecked"
_REMARKS = "predicted units", "warning", _UNCHECKED  # the tiers that depend on each tier of events
_EVENT_TIER = re.compile(r"(expression|emotion)s?", re.IGNORECASE)
_COMPANION = re.compile(r"(.*?) ?from [0-9]+ to [0-9]+ ms")
_NOT_IN_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_MEDIA_TYPES = {".mp4": "video/mp4", ".mpg": "video/mpeg", ".mpeg": "video/mpeg", ".mov": "video/quicktime"}
_COLUMNS = "subject", "start", "end", "label", "checked", "finished"


class Annotation(NamedTuple):
    """A labelled stretch of a video. Its times are in milliseconds, as a player counts them."""

    start: int
    end: int
    label: str
    units: str = ""
    warning: str = ""

    def summary(self) -> str:
        return f"{self.label} from {self.start} to {self.end} ms".strip()


def eaf_text(video: Path, folder: Path, annotations: Sequence[Annotation], subject: str = "") -> str:
    """Returns the text of an ELAN file in `folder`, with a model's annotations of a video."""
    eaf = Eaf(author=f"{_AUTHOR} {version('mer-lightning')}")
    eaf.adocument["DATE"] = datetime.now().astimezone().isoformat(timespec="seconds")
    eaf.remove_tier("default")
    eaf.header.update(MEDIA_FILE="", TIME_UNITS="milliseconds")
    eaf.add_linguistic_type("remark", "Symbolic_Association", timealignable=False)
    place = video.parent.resolve() / video.name
    relative = Path(os.path.relpath(place, folder.resolve())).as_posix()
    relative = relative if relative.startswith("../") else f"./{relative}"
    address = unquote(place.as_uri(), errors="surrogateescape")  # ELAN writes addresses without escapes
    eaf.add_linked_file(_escape(address), _escape(relative), _MEDIA_TYPES.get(place.suffix.lower(), "video/*"))
    participant = _escape(subject) or None
    for number, layer in enumerate(_layers(annotations), 1):
        ending = f" {number}" if number > 1 else ""
        eaf.add_tier(_EVENTS + ending, part=participant)
        for name in _REMARKS:
            eaf.add_tier(name + ending, "remark", _EVENTS + ending, part=participant)
        for one in layer:
            eaf.add_annotation(_EVENTS + ending, one.start, one.end, one.label)
            for name, text in zip(_REMARKS, (one.units, one.warning, one.summary()), strict=True):
                if text:
                    eaf.add_ref_annotation(name + ending, _EVENTS + ending, one.end, text)
    eaf.properties = [("lastUsedAnnotationId", eaf.maxaid)]
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{to_string(eaf)}'


def _escape(text: str) -> str:
    return _NOT_IN_XML.sub(lambda found: quote(os.fsencode(found[0])), text)


def _layers(annotations: Sequence[Annotation]) -> list[list[Annotation]]:
    """Spreads annotations over as many tiers as they need, since those of one tier may not overlap."""
    layers: list[list[Annotation]] = [[]]
    for one in sorted(annotations):
        if all(layer and layer[-1].end > one.start for layer in layers):
            layers.append([])
        next(layer for layer in layers if not layer or layer[-1].end <= one.start).append(one)
    return layers


def eaf_files(path: Path) -> list[Path]:
    """Lists the ELAN files in a folder, or the path itself if it is one."""
    if path.is_dir():
        return folders.files(path, r".*\.eaf")
    return [path] if path.suffix.lower() == ".eaf" else []


def video_of(path: Path) -> Path:
    """The video that an ELAN file is linked to."""
    return _media(_opened(path), path)[0]


def read_rows(files: Sequence[Path], video_column: str, notes: list[str], only: Only) -> list[Row]:
    """Reads a row from each annotation of an expression. A tier without any gives one row without times."""
    rows = []
    first_files: dict[Path, Path] = {}
    titles = {name: name for name in (video_column, *_COLUMNS)}
    for path in files:
        eaf = _opened(path)
        video, origin = _media(eaf, path)
        first = first_files.setdefault(video, path)
        require(first == path, f"{first} and {path} are both of {video}, so its events would count twice. Remove one.")
        tiers = _event_tiers(eaf, path, notes, only)
        finished = str(not _is_untouched(eaf))
        for tier in tiers:
            subject = tier.get("PARTICIPANT", "").strip()
            is_invented = eaf.get("AUTHOR") == _AUTHOR and subject == video.stem
            cells = {video_column: str(video), "subject": "" if is_invented else subject, "tier": _name_tier(tier)}
            place = f"{path}, tier '{tier.get('TIER_ID')}'"
            for one, is_checked in _read_annotations(eaf, tier, place):
                times = {"start": str((one.start + origin) / 1000), "end": str((one.end + origin) / 1000)}
                event = times | {"label": one.label, "checked": str(is_checked)}
                rows.append(Row(cells | event, f"{place} at {one.start / 1000:.3f} s", titles))
            if not len(tier):
                rows.append(Row(cells | {"finished": finished}, f"{place}, which has no event", titles))
        if not tiers:  # a file without the chosen tier has not been coded
            cells = {video_column: str(video), "finished": str("tier" not in only.values)}
            rows.append(Row(cells, f"{path}, which has no event", titles))
    return rows


def _opened(path: Path) -> Element:
    require(path.is_file(), f"{path} does not exist.")
    require(path.stat().st_size <= MAX_BYTES, f"{path} holds more than the limit of {MAX_BYTES:,} bytes for a table.")
    damaged = f"{path} is damaged, or is no file of ELAN. Open it in ELAN, and save it again."
    try:
        eaf = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(damaged) from error
    require(eaf.tag == "ANNOTATION_DOCUMENT", damaged)
    return eaf


def _media(eaf: Element, path: Path) -> tuple[Path, int]:
    """The first linked video, and its millisecond at which the annotations' clock starts."""
    videos = [one for one in eaf.iter("MEDIA_DESCRIPTOR") if not one.get("MIME_TYPE", "").startswith("audio")]
    addresses = [video.get(key) for video in videos[:1] for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL")]
    names = [re.sub(r"^file:(//)?(/(?=[A-Za-z]:|\.))?", "", one).replace("\\", "/") for one in addresses if one]
    require(names, f"{path} is linked to no video. Link it in ELAN, under Edit > Linked Files.")
    unescaped = (unquote(name, errors="surrogateescape") for name in names)
    places = [path.parent / name for name in (*names, *unescaped, Path(names[0]).name)]
    place = next(filter(Path.is_file, places), places[0])
    return place.parent.resolve() / place.name, int(videos[0].get("TIME_ORIGIN") or 0)


def _is_untouched(eaf: Element) -> bool:
    """Whether we wrote the file without any event, and nobody has added one or deleted the tier `unchecked`."""
    has_tier = any(tier.get("TIER_ID", "").casefold() == _UNCHECKED for tier in eaf.iter("TIER"))
    last_used = eaf.findtext("HEADER/PROPERTY[@NAME='lastUsedAnnotationId']", "").strip()
    return has_tier and last_used in ("0", "1") and eaf.find("TIER/ANNOTATION") is None


def _name_tier(tier: Element) -> str:
    """Returns a tier's name. Those on which we put overlapping events count as one."""
    return re.sub(f"^{_EVENTS} [0-9]+$", _EVENTS, tier.get("TIER_ID", ""))


def _event_tiers(eaf: Element, path: Path, notes: list[str], only: Only) -> list[Element]:
    """Picks the tiers of the expressions: the chosen ones, those named so, or those with times of their own."""
    tiers = eaf.findall("TIER")
    if "tier" in only.values:
        return [tier for tier in tiers if only.allows("tier", _name_tier(tier))]
    timed = [tier for tier in tiers if tier.find("*/ALIGNABLE_ANNOTATION") is not None]
    named = [tier for tier in tiers if _EVENT_TIER.fullmatch(_name_tier(tier))]
    picked = [tier for tier in named if len(tier)] or named or timed
    if len(set(map(_name_tier, picked))) > 1:
        only.ask(
            "tier", set(map(_name_tier, picked + timed)), f"{path} has several tiers that may hold the expressions"
        )
    if others := [_name_tier(tier) for tier in timed if tier not in picked]:
        notes.append(f"these tiers of {path.name} are not used: {', '.join(others)}")
    return picked


def _read_annotations(eaf: Element, tier: Element, place: str) -> Iterator[tuple[Annotation, bool]]:
    """Yields each annotation of a tier, and whether a person has checked it."""
    times = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE", "") for slot in eaf.iter("TIME_SLOT")}
    nodes = {node.get("ANNOTATION_ID"): node for node in eaf.iterfind("TIER/ANNOTATION/*")}
    texts = {node: node.findtext("ANNOTATION_VALUE", "").strip() for node in nodes.values()}
    companions = {node: found for node, text in texts.items() if (found := _COMPANION.fullmatch(text))}
    predicted = {node.get("ANNOTATION_REF"): found[1] for node, found in companions.items()}
    summaries = {found[0] for found in companions.values()}  # which also fit a copy of our tier
    for node in tier.iterfind("ANNOTATION/*"):
        parents = [node]
        while (parent := nodes.get(parents[-1].get("ANNOTATION_REF"))) is not None and parent not in parents:
            parents.append(parent)
        start, end = (times.get(parents[-1].get(f"TIME_SLOT_REF{number}"), "") for number in (1, 2))
        require(start.isdecimal() and end.isdecimal(), f"{place} has an annotation without times. Align it in ELAN.")
        one = Annotation(int(start), int(end), texts[node])
        yield one, predicted.get(node.get("ANNOTATION_ID")) != one.label and one.summary() not in summaries
