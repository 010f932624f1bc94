"""Estimates the time that a run has left, once its pace is known."""

from bisect import bisect_right

SHORTEST_WATCH, LONG_WATCH = 30, 600  # seconds
SOME_WORK, MUCH_WORK = 0.02, 0.25  # shares of the whole
STEADY = 1.25  # the factor within which two paces count as the same


class TimeLeft:
    """The first steps are slow, because workers start and load data, so they mislead.

    The pace is known once it is steady over some of the work. A grid of very unequal trials may
    never be steady, so much of the work is enough too.
    """

    def __init__(self, work: float) -> None:
        self._work, self._known = work, False
        self._readings: list[tuple[float, float]] = []  # a time, and the work done by then

    def note(self, now: float, done: float) -> None:
        self._readings.append((now, done))
        start, done_at_start = self._readings[0]
        watched, share = now - start, (done - done_at_start) / self._work
        if not self._known and watched >= SHORTEST_WATCH:
            slow, fast = sorted([self._pace(0.25, 0.625), self._pace(0.625, 1)])
            steady = fast <= STEADY * slow and (share >= SOME_WORK or watched >= LONG_WATCH)
            self._known = steady or share >= MUCH_WORK

    def seconds(self) -> float | None:
        if self._known and (pace := self._pace(0.25, 1)) > 0:
            return (self._work - self._readings[-1][1]) / pace
        return None

    def _pace(self, begin: float, end: float) -> float:
        """Work per second, between two shares of the time that has been watched."""
        (time_a, done_a), (time_b, done_b) = self._reading(begin), self._reading(end)
        return (done_b - done_a) / (time_b - time_a) if time_b > time_a else 0.0

    def _reading(self, share: float) -> tuple[float, float]:
        start, now = self._readings[0][0], self._readings[-1][0]
        time = now - (1 - share) * (now - start)
        return self._readings[bisect_right(self._readings, time, key=lambda r: r[0]) - 1]
