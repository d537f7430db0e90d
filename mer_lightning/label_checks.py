"""Labels that are no class: missing values and misspellings, each of which would become a class of its own."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from itertools import combinations

from mer_lightning.errors import UserError, require
from mer_lightning.labels import KNOWN, SYNONYMS

MAX_CLASSES = 500

_MISSING = re.compile(
    r"nan|nat|n[./ ]?a\.?|<na>|null|nil|missing|undefined|unlabell?ed|tbd|todo|"
    r"#n/a|#[a-z/0]+[!?]|[-\u2013\u2014?._]+|-9+"
)
_MISSING_IF_RARE = ("none", "unknown", "-1")  # in some tables they are classes
_CLOSE_WORDS = re.compile("micro|macro|lip|lid|depression|repression|content|contempt|inner|outer|upper|lower")
_RARE = 0.1  # as a share of all labels
_CLOSE = 0.85  # difflib's ratio, at which `suprise` is 0.93 and `micro` against `macro` 0.8
_CLOSE_IF_RARE = 0.75


def check_labels(labels: Iterable[tuple[str, str]], what: str = "label") -> None:
    """`labels` are pairs of a label and the place that has it, such as a clip's name."""
    counts = Counter[str]()
    places = dict[str, str]()
    for label, place in labels:
        counts[label] += 1
        places.setdefault(label, place)
    require(
        len(counts) <= MAX_CLASSES,
        f"There are {len(counts):,} different {what}s, more than the limit of {MAX_CLASSES}. Is it the right column?",
    )
    for label in counts:
        require(
            not _is_missing(label, counts),
            f"{places[label]}: the {what} '{label}' is a missing value. Fill it in or remove the row; if it is a "
            "class, give it another name.",
        )
    for (usual, usual_count), (rare, rare_count) in combinations(counts.most_common(), 2):
        if _is_near_miss(rare, usual, is_rare=4 * rare_count <= usual_count):
            raise UserError(
                f"{places[rare]}: the {what} '{rare}' is a near-miss of '{usual}'. Spell them one way; if they are "
                "two classes, give them names that differ more."
            )


def _is_missing(label: str, counts: Mapping[str, int]) -> bool:
    name = _key(label)
    if name == "-1":
        names = {*map(_key, counts)}
        if "-2" in names:  # a scale of valence, as are -1, 0 and 1
            return False
        if not names <= {"-1", "0", "1"}:
            return True
    if name in _MISSING_IF_RARE:
        return counts[label] < _RARE * sum(counts.values())
    return bool(_MISSING.fullmatch(label.casefold()))


def _key(label: str) -> str:
    """Equal for `1` and `1.0`, and for `Non-micro` and `non micro`."""
    label = unicodedata.normalize("NFKC", label)
    try:
        return f"{float(label.replace(',', '.')):.15g}"
    except ValueError:
        return re.sub(r"(?!-$)[^\w+<>]|_", "", label.casefold())


def _is_near_miss(rare: str, usual: str, is_rare: bool) -> bool:
    first = _key(rare)
    second = _key(usual)
    if SYNONYMS.get(first, first) == SYNONYMS.get(second, second):
        return True
    if (rare in KNOWN and usual in KNOWN) or _codes(rare) != _codes(usual) or _is_negation(first, second):
        return False
    words = _CLOSE_WORDS.findall(first), _CLOSE_WORDS.findall(second)
    if all(words) and words[0] != words[1]:
        return False
    if any(
        len(short) >= 3 and long in KNOWN and long.startswith(short)
        for short, long in ((first, second), (second, first))
    ):
        return True
    pairs = [(one, other) for one in _spellings(first) for other in _spellings(second)]
    return max(SequenceMatcher(None, *pair).ratio() for pair in pairs) >= (_CLOSE_IF_RARE if is_rare else _CLOSE)


def _codes(label: str) -> list[str]:
    """Numbers, lone letters and Roman numerals, which are what tells `au12` from `au14` or `class a` from `class b`."""
    return re.findall(r"[0-9]+|\b(?:[a-z]|[ivx]+)\b|^-|[-+<>]$", label.casefold().replace("_", " "))


def _is_negation(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return long in (prefix + short for prefix in ("un", "non", "no", "not", "in", "dis", "a"))


def _spellings(name: str) -> list[str]:
    return [name, *(synonym for synonym, known in SYNONYMS.items() if known == name)]
