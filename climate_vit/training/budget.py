"""How much of the budget is spent."""

import time


class Budget:
    """Either `seconds` of wall time from now, or a number of `batches`."""

    def __init__(self, seconds: float | None, batches: int | None) -> None:
        self.seconds, self.batches = seconds, batches
        self._began = time.monotonic()
        self._first = self._reserve = 0.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def begin_updates(self, reserve: float) -> None:
        """Schedules span the time from now until `reserve` seconds before the end."""
        self._first, self._reserve = self.elapsed, reserve

    def progress(self, batch: int) -> float:
        """From 0 to 1, as batch number `batch` begins."""
        if self.batches is not None:
            return batch / self.batches
        assert self.seconds is not None
        span = self.seconds - self._reserve - self._first
        return min((self.elapsed - self._first) / span, 1.0) if span > 0 else 1.0
