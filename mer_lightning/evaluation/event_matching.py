"""Which spotted events are hits: those that overlap a true event by half, one to one."""

from collections.abc import Sequence

Span = tuple[int, int]  # onset and offset, both inclusive


def overlap(one: Span, other: Span) -> float:
    """Intersection over union; 0 or less if they share no frame."""
    shared = min(one[1], other[1]) - max(one[0], other[0]) + 1
    return shared / (max(one[1], other[1]) - min(one[0], other[0]) + 1)


def match(true: Sequence[Span], spotted: Sequence[Span]) -> list[tuple[int, int]]:
    """As many hits as there can be, each as its positions in `true` and `spotted`. Closer fits are tried first.

    The order of the events matters only among those with equal spans.
    """
    in_order = sorted(range(len(spotted)), key=spotted.__getitem__)
    fits = [{j: fit for j in in_order if (fit := overlap(span, spotted[j])) >= 0.5} for span in true]
    choices = [sorted(own, key=own.__getitem__, reverse=True) for own in fits]
    taken_by: dict[int, int] = {}

    def place(i: int, tried: set[int]) -> bool:
        """Gives `true[i]` a free event, or one whose holder can move to another."""
        for j in sorted(choices[i], key=lambda j: j in taken_by):
            if j not in tried:
                tried.add(j)
                if j not in taken_by or place(taken_by[j], tried):
                    taken_by[j] = i
                    return True
        return False

    for i in sorted(range(len(true)), key=lambda i: (-max(fits[i].values(), default=0), true[i])):
        place(i, set())
    return sorted((i, j) for j, i in taken_by.items())
