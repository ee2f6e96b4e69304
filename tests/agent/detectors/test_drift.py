import msgspec
import numpy as np
import pytest

from oddwatch.detectors.drift import EXPIRY, RUN, DriftMonitor, DriftSpec, ks_distance, ks_p_value

EVEN = (np.arange(100) + 0.5) / 100
SPEC = DriftSpec(100, 10_000, [EVEN.tolist()], [50.0], anomalies=[[9.0], [10.0]], distance=2.0)


def normal(monitor, shift=0.0, windows=1):
    for latent in np.tile(np.random.default_rng(0).permutation(EVEN), windows) + shift:
        monitor.observe(np.zeros(1), np.array([latent]), normal=True, anomalous=False)


def anomalous(monitor, value, count):
    for _ in range(count):
        monitor.observe(np.array([value]), np.zeros(1), normal=False, anomalous=True)


def test_the_distance_is_the_largest_gap_between_the_distributions_even_with_ties():
    assert ks_distance(EVEN, EVEN + 0.305) == pytest.approx(0.31)
    assert ks_distance(np.zeros(10), np.zeros(7)) == 0


@pytest.mark.parametrize(("gamma", "p_value"), [(0.1, 1), (1.224, 0.1), (1.358, 0.05), (1.628, 0.01), (1.949, 0.001)])
def test_p_values_match_kolmogorovs_table(gamma, p_value):
    assert ks_p_value(gamma / 1000, 1e6) == pytest.approx(p_value, rel=0.01)


def test_an_update_is_requested_once_the_training_window_is_replaced():
    monitor = DriftMonitor(msgspec.structs.replace(SPEC, replaced_after=300))
    normal(monitor, windows=2)
    assert monitor.request is None
    normal(monitor)
    assert monitor.request == "update"


def test_a_shift_of_the_latents_requests_a_rebuild_for_as_long_as_it_lasts():
    monitor = DriftMonitor(SPEC)
    normal(monitor, 0.5, windows=5)
    assert monitor.request == "rebuild"
    normal(monitor, windows=2)
    assert monitor.request is None


def test_a_warning_holds_back_an_update_until_it_expires():
    monitor = DriftMonitor(msgspec.structs.replace(SPEC, replaced_after=100))
    normal(monitor, 0.245)
    assert (monitor.warned_for, monitor.request) == (0, None)
    normal(monitor, windows=EXPIRY // 100 + 1)
    assert (monitor.warned_for, monitor.request) == (None, "update")


@pytest.mark.parametrize(("value", "expected"), [(9.5, None), (3.0, "rebuild")])
def test_an_anomalous_sequence_is_drift_only_if_it_is_unlike_the_reference_anomalies(value, expected):
    monitor = DriftMonitor(SPEC)
    anomalous(monitor, value, RUN)
    assert monitor.request == expected


def test_scattered_false_positives_are_no_drift():
    monitor = DriftMonitor(SPEC)
    for _ in range(20):
        normal(monitor)
        anomalous(monitor, 3.0, 5)
    assert monitor.request is None


def test_a_reference_of_uneven_sizes_is_refused():
    with pytest.raises(msgspec.ValidationError, match="uneven"):
        msgspec.convert(msgspec.to_builtins(SPEC) | {"anomalies": [[1.0], []]}, DriftSpec)
