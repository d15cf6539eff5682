"""A stopwatch books the time that each stage of the work takes."""

from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = perf_counter()

    def lap(self, stage: str) -> None:
        """Add the seconds since the last lap to `stage`."""
        now = perf_counter()
        self.laps[stage], self._last = self.laps.get(stage, 0.0) + now - self._last, now
