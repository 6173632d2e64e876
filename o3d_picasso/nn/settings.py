"""The range check that both networks' settings share."""

import math
from typing import Any


def check_least(settings: Any, **least: float) -> None:
    """Every number in the dataclass is finite, and at least 1 unless `least` says otherwise."""
    for key, value in vars(settings).items():
        for number in value if isinstance(value, tuple) else (value,):
            if type(number) in (int, float) and not least.get(key, 1) <= number < math.inf:
                raise ValueError(f"{key} must be at least {least.get(key, 1)}, not {number}")
