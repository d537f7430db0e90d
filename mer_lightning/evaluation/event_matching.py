"""Matching spotted events to true ones, one to one. A hit overlaps its true event by at least half of their union."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

Span = tuple[int, int]  # onset and offset, both inclusive


def overlap(one: Span, other: Span) -> float:
    """Returns two spans' intersection over union, which is 0 or less if they share no frame."""
    shared = min(one[1], other[1]) - max(one[0], other[0]) + 1
    return shared / (max(one[1], other[1]) - min(one[0], other[0]) + 1)


def match(true: Sequence[Span], spotted: Sequence[Span]) -> list[tuple[int, int]]:
    """Finds as many hits as there can be, each as its positions in `true` and `spotted`. Closer fits are tried first.

    The order of the events matters only among those with equal spans.
    """
    fits = _fits(true, spotted)
    choices = [sorted(overlaps, key=overlaps.__getitem__, reverse=True) for overlaps in fits]
    taken_by: dict[int, int] = {}
    for i in sorted(range(len(true)), key=lambda i: (-max(fits[i].values(), default=0), true[i])):
        _place(i, choices, taken_by)
    return sorted((i, j) for j, i in taken_by.items())


def match_in_order(true: Sequence[Span], spotted: Sequence[Span]) -> list[int]:
    """Lets each spotted event in turn take the free true one that it fits best. Returns their positions, or −1."""
    partners: list[int] = []
    taken: set[int] = set()
    for fits in _fits(spotted, true):
        partners.append(max(fits.keys() - taken, key=fits.__getitem__, default=-1))
        taken.add(partners[-1])
    return partners


def _fits(true: Sequence[Span], spotted: Sequence[Span]) -> list[dict[int, float]]:
    """Finds the spotted events that may hit each true one, and returns their overlaps by their positions."""
    in_order = sorted(range(len(spotted)), key=spotted.__getitem__)
    onsets = [spotted[j][0] for j in in_order]
    fits = []
    for onset, offset in true:
        length = offset - onset + 1  # one that starts further away cannot share half of their union
        near = in_order[bisect_left(onsets, onset - length) : bisect_right(onsets, onset + length // 2)]
        fits.append({j: fit for j in near if (fit := overlap((onset, offset), spotted[j])) >= 0.5})
    return fits


def _place(first: int, choices: list[list[int]], taken_by: dict[int, int]) -> None:
    """Gives a true event a free spotted one, or one whose holder can move to another.

    The search keeps its own stack, since a chain of overlapping events can be deeper than Python's.
    """

    def free_ones_first(i: int) -> Iterator[int]:
        return iter(sorted(choices[i], key=lambda j: j in taken_by))

    tried: set[int] = set()
    stack = [(first, free_ones_first(first))]
    wanted: list[int] = []  # by each true event on the stack but the last
    while stack:
        j = next((j for j in stack[-1][1] if j not in tried), None)
        if j is None:
            stack.pop()
            del wanted[-1:]
            continue
        tried.add(j)
        wanted.append(j)
        if j not in taken_by:
            taken_by.update(zip(wanted, (i for i, _ in stack), strict=True))
            return
        stack.append((taken_by[j], free_ones_first(taken_by[j])))
