"""The search for the place in a row at which the answer to a costly question turns from no to yes."""

from __future__ import annotations


class Bisection:
    """The places from 0 up to `count` that are still in doubt. The caller asks about one, and records the answer.

    It asks nothing itself, so a caller may be asynchronous, and may choose a likelier place than the middle.
    """

    def __init__(self, count: int) -> None:
        self.open = list(range(count))
        # These lie just outside the row until such an answer has been recorded.
        self.last_no, self.first_yes = -1, count
        self._count = count

    @property
    def middle(self) -> int:
        """Return the place that halves those in doubt."""
        return self.open[(len(self.open) - 1) // 2]

    @property
    def by_growing_steps(self) -> int:
        """Return the place to ask about if the turn is likely to be near the start: 0, 1, 3 and so on until a yes."""
        if self.first_yes < self._count:
            return self.middle
        return self.open[min(max(self.last_no, 0), len(self.open) - 1)]

    def record(self, place: int, answer: bool | None) -> None:
        """Record the answer for a place. None means that it has none."""
        if answer:
            self.first_yes = place
        elif answer is not None:
            self.last_no = place
        self.open = [other for other in self.open if self.last_no < other < self.first_yes and other != place]
