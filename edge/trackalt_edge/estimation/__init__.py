"""The float half of the engine, compiled: tracks, physics, calibration, features and trust."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# These records are named here, because their dtypes are put together from the modules that use them.
Track: TypeAlias = Any  # `tracks.TRACK`
State: TypeAlias = Any  # `estimator.STATE`
Estimate: TypeAlias = Any  # `estimator.ESTIMATE`
Estimates: TypeAlias = NDArray[np.void]
