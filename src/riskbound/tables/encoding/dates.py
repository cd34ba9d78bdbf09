"""How a column of dates is encoded."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from riskbound.tables.encoding.numeric import NumberColumn
from riskbound.tables.encoding.reading import Reading
from riskbound.tables.options import DateOrder


@dataclass(frozen=True)
class DateColumn(NumberColumn):
    """The number of days since 1970 in UTC, with the time of day as its fraction."""

    is_date: ClassVar[bool] = True

    order: DateOrder | None = None  # For text that does not show it.

    @property
    def reading(self) -> Reading:
        return Reading("date", self.low, self.high, order=self.order)

    def spell(self, value: float) -> str:
        return str(np.datetime64(math.floor(value), "D"))
