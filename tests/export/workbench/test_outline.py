import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from oddwatch_export.workbench.outline import BUCKETS, Outline, in_view, usual_gap

TIMES = np.arange(200_000.0)


@given(st.integers(0, len(TIMES) - 1), st.sampled_from([-50.0, 50.0]))
def test_a_spike_of_one_reading_is_kept_where_it_was(row, spike):
    values = np.sin(TIMES / 500)
    values[row] = spike
    outline = Outline(TIMES, 0, TIMES[-1], 10)
    line = outline.line(values)
    assert len(line) <= 2 * BUCKETS + 4
    assert abs(outline.times[line == spike][0] - row) <= len(TIMES) / BUCKETS + 1


def test_close_up_every_reading_is_shown_as_it_is_with_one_beyond_each_edge():
    values, rows = np.cos(TIMES), in_view(TIMES, 100.5, 400.5)
    outline = Outline(TIMES[rows], 100.5, 400.5, 10)
    assert outline.times[::2].tolist() == list(range(100, 402))
    assert outline.line(values[rows])[::2].tolist() == values[100:402].tolist()


def test_an_outage_breaks_the_line_and_the_usual_pause_does_not():
    times = np.concatenate([np.arange(0, 6000, 60.0), np.arange(20_000, 26_000, 60.0)])
    outline = Outline(times, 0, 26_000, usual_gap(times))
    assert outline.times[np.isnan(outline.line(np.ones(200)))].tolist() == [5940]


def test_a_channel_with_no_readings_in_view_gives_no_points():
    assert Outline(np.empty(0), 0, 1, 10).line(np.empty(0)).size == 0
