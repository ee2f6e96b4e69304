"""What the kernel keeps of a sensor and of each channel, as plain records."""

import numpy as np

from oddwatch import detectors
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.detectors.signal import AVERAGE_SPANS, SIGNAL
from oddwatch.engine.views import COUNT

VERSION = 1  # of everything here but the detectors' own state, and of the signal
BLOCKS = 48

# A column for each view. All fields are floats, so that one detector's columns can be stored on their own.
VIEWS = np.dtype(
    [
        ("scores", "f8", COUNT),
        ("block", "f8", COUNT),  # the highest score in the block of readings being filled
        ("bar", "f8", COUNT),  # over this a view fires
        ("edge", "f8", COUNT),  # under this it is calm
        ("centre", "f8", COUNT),
        ("typical", "f8", COUNT),  # the median peak
        ("usual", "f8", COUNT),  # a high peak
        ("record", "f8", COUNT),  # the highest
        ("seen", "f8", COUNT),  # readings in the blocks that have a peak
        ("least", "f8", COUNT),  # what its detector said in the last review
        ("leeway", "f8", COUNT),  # one over its sensitivity
        ("accepted", "f8", COUNT),  # scores that were once unusual and have been taken as normal, up to this age
        ("accepted_until", "f8", COUNT),
        ("episode_peaks", "f8", COUNT),
        ("late_peaks", "f8", COUNT),  # in the second half of the time to the episode's deadline
        ("dismissed", "f8", COUNT),  # the episode's peaks when the operator dismissed it
        ("echoes", "f8", COUNT),  # the calm readings that a view must give before it is heard again
        ("first_day", "f8", COUNT),  # the peaks of the first day's episodes
        ("past_fired", "f8", (8, COUNT)),  # in each of the latest episodes
        ("peaks", "f8", (BLOCKS, COUNT)),  # the highest score in each past block
    ]
)
# What its fields hold before anything is learned, if not zero.
UNKNOWN = dict.fromkeys(("scores", "block", "episode_peaks", "late_peaks", "dismissed", "first_day", "peaks"), NO_SCORE)
UNKNOWN |= {"bar": np.inf, "edge": np.inf}

CALIBRATION = np.dtype(
    [
        ("blocks", "i8"),
        ("block_size", "i8"),
        ("filled", "i8"),
        ("weighed", "i8"),
        ("slow", "f8"),
        ("mean", "f8"),
        ("variance", "f8"),  # of the value, and of its short average
        ("slow_variance", "f8"),
        ("crowd", "f8"),  # the sensor's channels, each of which is another chance of a false alert
        ("least", "f8"),  # values outside these are freaks, which no average may learn
        ("most", "f8"),
        ("ranked", "f8", BLOCKS),
    ]
)

# A stretch in which a channel is unusual. Its bars stand still until that ends.
EPISODE = np.dtype(
    [
        ("open", "i8"),
        ("dismissed", "i8"),
        ("since", "f8"),
        ("opened_at", "f8"),
        ("readings", "i8"),
        ("height", "f8"),  # the highest evidence of a wrong value, and how high it was when last reported
        ("reported", "f8"),
        ("loud_until", "i8"),  # the last of its readings at which a quick view fired
        ("spans", "i8", 2),  # of the quickest views of level and of change that saw it clearly; slower ones only echo
        ("calm_readings", "i8"),
        ("calm_seconds", "f8"),
        ("changed", "i8"),  # it is calm only because the views have got used to it
        ("deadline", "f8"),  # when it becomes the new normal, given as many readings as the next field says
        ("deadline_readings", "i8"),
        ("averages", "f8", len(AVERAGE_SPANS)),  # as they were before it
        ("echoing", "i8"),
        ("past_starts", "f8", 8),  # of the latest episodes
    ]
)

CHECKS = np.dtype(
    [
        ("min", "f8"),
        ("max", "f8"),
        ("past_limit", "i8"),  # each counts down the good readings that it takes to clear
        ("failing", "i8"),
        ("failed_reads", "i8"),  # in a row, and since when
        ("failed_since", "f8"),
    ]
)

PAIRING = np.dtype(
    [
        ("partner", "i8"),  # the channel that best predicts this one, or -1
        ("low", "f8"),  # where the bins of the partner's range start, and how many there are to a unit
        ("scale", "f8"),
        ("origin", "f8"),  # taken off values before their products are summed
    ]
)

# A detector whose state is sized by tuning has it in a row of floats beside the record, between these two places.
TABLE_PLACE = np.dtype([("start", "i8"), ("stop", "i8")])
DETECTOR_STATES = np.dtype([(d.name, TABLE_PLACE if callable(d.state) else d.state) for d in detectors.ALL], align=True)

COMMON = [
    ("events", "i8"),
    ("signal", SIGNAL),
    ("calibration", CALIBRATION),
    ("episode", EPISODE),
    ("checks", CHECKS),
    ("pairing", PAIRING),
]
CHANNEL = np.dtype([*COMMON, ("views", VIEWS), ("detectors", DETECTOR_STATES)], align=True)

SENSOR = np.dtype(
    [
        ("readings", "i8"),
        ("time", "f8"),
        ("first_time", "f8"),
        ("period", "f8"),
        ("longest_gap", "f8"),
        ("silent_after", "f8"),
        ("set_silent_after", "f8"),  # the user's; 0 if it is learned
        ("excused", "i8"),  # the next gap is not the sensor's doing
        ("gap_from", "f8"),  # of the silence that has just ended, and when it became too long
        ("gap_noticed", "f8"),
        ("pairings", "i8"),  # rows in the sums of products, and the row at which partners are next chosen
        ("review_at", "i8"),
        ("events", "i8"),
    ]
)

# Events: why the kernel has stopped at a row, for Python to deal with.
OPENED, WORSENED, CALMED, OUTLASTED, PAST_LIMIT, WITHIN_LIMIT, FAILING, READING_AGAIN = (1 << bit for bit in range(8))
CHANNEL_EVENT, GAP, REVIEW = (1 << bit for bit in range(3))
