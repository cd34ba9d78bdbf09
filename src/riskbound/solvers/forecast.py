"""When to give up a method that is quick on most problems and hopeless on some."""

import math
from bisect import bisect


class Forecast:
    """Projects the progress of the later half of the passes so far. Costs are in passes."""

    def __init__(self, budget: float) -> None:
        self._budget, self.passes = budget, 0.0
        self._times: list[float] = []
        self._levels: list[float] = []  # The logarithm of the least excess.

    def is_too_slow(self, cost: float, excess: float) -> bool:
        """Note some more work, and the error over what is allowed that it has left."""
        self.passes += cost
        self._times.append(self.passes)
        level = math.log(max(excess, 1.0) if excess < 1e300 else 1e300)
        self._levels.append(min([level, *self._levels[-1:]]))
        if self.passes < max(4.0, self._budget / 20) or self.passes >= self._budget:
            return self.passes >= self._budget
        return self.outlasts(self._budget)

    def outlasts(self, more_passes: float) -> bool:
        halfway = max(bisect(self._times, self.passes / 2) - 1, 0)
        gain = self._levels[halfway] - self._levels[-1]
        return self._levels[-1] * self.passes / 2 > gain * more_passes
