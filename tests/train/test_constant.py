import numpy as np
import pytest

from trackalt_train.physics.site_fit import usual_correction_m


@pytest.mark.parametrize(
    ("means_m", "sizes", "constant_m"),
    [((10, 14, 60), (100, 100, 2000), 12), ((0, -30, -12), (100, 100, 100), -14), ((5, 45), (300, 100), 15)],
)
def test_the_constant_is_the_mean_of_all_flights_but_an_odd_one(means_m, sizes, constant_m):
    flight = np.repeat(np.arange(len(sizes)), sizes)
    assert usual_correction_m(np.array(means_m, float)[flight], flight) == pytest.approx(constant_m)
