"""Holding a spotted event's class against how the face looks at its apex, and saying what makes the event doubtful."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mer_lightning.labels import MEGC2019, NO_EXPRESSION
from mer_lightning.preprocess.faces.appearance import NEUTRAL, is_mouth_hidden, read_upper_half
from mer_lightning.preprocess.spotting.events import Event

UNSURE = 0.5  # the probability below which a class is doubtful
_SURE = 0.9  # the probability above which motion alone needs no warning
_COVERED = "the mouth seems to be covered"
_PLAIN = 2.0  # log odds, at which a face plainly shows an emotion
# Log odds of negative, positive and surprise. In neutral speech, the eyes and brows stay below the first in 95% of the
# frames. The whole face reaches the second in under 1%.
_UPPER_HALF = np.array([-1.3, -0.8, 0.7])
_WHOLE_FACE = np.array([0.5, 3.0, 2.5])


def judge_event(event: Event, result: dict[str, Any], is_builtin: bool) -> dict[str, Any]:
    """Returns the model's `result` with its `doubts`, and without an emotion that the face does not bear out.

    The appearance network overrules only the built-in model, since any other has learnt the user's own labels.
    """
    if is_builtin and event.emotion and event.emotion != result["prediction"] and result["notes"]:
        # The motion could not be measured, as when the head turns, so the look that found the event names it.
        result = result | {"prediction": event.emotion, "probabilities": event.apex.probabilities}
    if is_builtin and result["prediction"] in MEGC2019 and (reason := _find_objection(event, result)):
        return result | {"prediction": None, "doubts": [f"it gets no class, since {reason}"]}
    return result | {"doubts": list(_list_doubts(event, result))}


def _is_covered(event: Event) -> bool:
    return is_mouth_hidden(event.onset.picture) and is_mouth_hidden(event.apex.picture)


def _find_objection(event: Event, result: dict[str, Any]) -> str | None:
    name = result["prediction"]
    place = MEGC2019.index(name)
    odds = event.apex.odds[:NEUTRAL]
    if _is_covered(event):
        return _COVERED
    if event.apex.face and event.apex.face.turned and event.is_cut:
        return "the head is turned far aside, and was not seen at rest"
    looks = event.emotion or (odds.max() > _PLAIN and MEGC2019[odds.argmax()])
    if looks and looks != name:
        return f"the face looks {looks}, but moves as in {name}"
    if result["probabilities"][name] < UNSURE and event.kind == "macro":
        return "no class is likely"
    # Speech parts the lips and lifts the brows, but does not change the look of the eyes.
    needs_eyes = event.emotion or (name == "surprise" and event.kind == "macro")
    has_lip_corners = name == "positive" and "12" in (result.get("units") or "")
    is_plain = odds[place] > _WHOLE_FACE[place] or has_lip_corners
    if needs_eyes and not is_plain and read_upper_half(event.apex.picture)[place] < _UPPER_HALF[place]:
        return f"the eyes do not look {name}, so it may be speech"
    return None


def _list_doubts(event: Event, result: dict[str, Any]) -> Iterator[str]:
    """Lists what makes an event likelier to be wrong. A plain look needs no motion, and so no start and end."""
    name = result["prediction"]
    if event.onset.is_doubted:
        yield "the face may be another person's"
    if _is_covered(event):
        yield _COVERED
    if name in MEGC2019 and event.apex.odds[MEGC2019.index(name)] > _PLAIN:
        return
    if event.emotion and event.emotion == name:
        yield f"the face looks only faintly {name}"
    if event.is_cut:
        yield "its start or its end was not seen"
    chance = (result["probabilities"] or {}).get(name, 1)
    if chance < (UNSURE if name == NO_EXPRESSION else _SURE):
        yield f"its class has a probability of only {chance:.2f}"
    yield from result["notes"]
