"""Small operations that compiled code lacks, or does slowly."""

import math

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.days import on_nearest_day
from trackalt_bridge.jit import approximate, compiled
from trackalt_bridge.records import Floats

nearest_day = compiled(on_nearest_day)


@compiled
def length(x: float, y: float) -> float:
    """`math.hypot` without its guard against overflow, which is slow."""
    return math.sqrt(x * x + y * y)


@compiled
def clipped(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@compiled
def copy(source: NDArray[np.integer], target: NDArray[np.integer]) -> None:
    for position in range(len(source)):
        target[position] = source[position]


@approximate
def weighed(weights: Floats, values: Floats) -> float:
    """The dot product with as many values as there are weights."""
    total = 0.0
    for position in range(len(weights)):
        total += weights[position] * values[position]
    return total
