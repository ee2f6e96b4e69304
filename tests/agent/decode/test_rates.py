"""A total's growth per hour."""

import numpy as np
import pytest

from oddwatch.decode.rates import Rate
from support.engine import replay, series


def rates(totals, period=60.0):
    rate = Rate()
    return np.array([rate.take(period * i, total) for i, total in enumerate(totals)])


@pytest.mark.parametrize("misread", [1, 3])
def test_a_total_that_reads_0_and_comes_back_has_no_leap(misread):
    totals = 116 + np.arange(100) / 60
    totals[50 : 50 + misread] = 0
    assert np.nanmax(rates(totals)) == pytest.approx(1)


def test_a_total_that_is_reset_each_day_is_measured_all_day():
    assert np.isnan(rates(np.arange(3000.0) % 1440)).sum() == 3


@pytest.mark.parametrize("watts", [2, 45, 700])
def test_a_coarse_total_gives_an_even_rate_and_no_alert(watts):
    found = rates(np.floor(5000 + np.arange(9000) * watts / 600) / 100)
    assert np.nanmedian(found) == pytest.approx(watts / 1000, rel=0.2)
    assert replay(series(found)) == []


def test_a_total_that_stops_has_a_rate_of_0():
    assert rates([1, 2, 3, 3, 3, 3, 3])[[2, -1]].tolist() == [60, 0]
