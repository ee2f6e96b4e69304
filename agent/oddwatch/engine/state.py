"""Everything that the kernel learns, as plain records: a snapshot is their bytes."""

import numpy as np

from oddwatch.detectors.motion import AVERAGE_SPANS, MOTION
from oddwatch.detectors.novelty import NOVELTY_STATE
from oddwatch.detectors.profile import PROFILE
from oddwatch.detectors.views import COUNT

DAY = 86_400.0
BLOCKS = 48

CALIBRATION = np.dtype(
    [
        ("peaks", "f8", (COUNT, BLOCKS)),  # each view's highest score in each past block of readings
        ("blocks", "i8"),
        ("block_size", "i8"),
        ("block", "f8", COUNT),  # the peaks of the block being filled, and its readings so far
        ("filled", "i8"),
        ("weighed", "i8"),
        ("slow", "f8"),
        ("mean", "f8"),
        ("variance", "f8"),  # of the value, and of its short average
        ("slow_variance", "f8"),
        ("margins", "f8", COUNT),  # the table's, after sensitivity and tuning
        ("crowd", "f8"),  # the sensor's channels, each of which is another chance of a false alert
        ("accepted", "f8", COUNT),  # scores that were once unusual and have been taken as normal, up to this age
        ("accepted_until", "f8", COUNT),
        # The rest follows from the above.
        ("seen", "f8", COUNT),  # readings in the blocks that have a peak
        ("centre", "f8", COUNT),
        ("typical", "f8", COUNT),  # the median peak
        ("usual", "f8", COUNT),  # a high peak
        ("record", "f8", COUNT),  # the highest
        ("edge", "f8", COUNT),  # under this a view is calm
        ("bar", "f8", COUNT),  # over this it fires
        ("least", "f8"),  # values outside these are freaks, which no average may learn
        ("most", "f8"),
        ("ranked", "f8", BLOCKS),
    ],
    align=True,
)

# A stretch in which a channel is unusual. Its bars stand still until that ends.
EPISODE = np.dtype(
    [
        ("open", "i8"),
        ("since", "f8"),
        ("opened_at", "f8"),
        ("readings", "i8"),
        ("peaks", "f8", COUNT),
        ("late_peaks", "f8", COUNT),  # in the second half of the time to the deadline
        ("height", "f8"),  # the highest evidence of a wrong level, and how high it was when last reported
        ("reported", "f8"),
        ("loud_until", "i8"),  # the last of its readings at which a quick view fired
        ("spans", "i8", 2),  # of the quickest views of level and of change that saw it clearly; slower ones only echo
        ("calm_readings", "i8"),
        ("calm_seconds", "f8"),
        ("changed", "i8"),  # it is calm only because novelty has got used to it
        ("deadline", "f8"),  # when it becomes the new normal, given as many readings as the next field says
        ("deadline_readings", "i8"),
        ("averages", "f8", len(AVERAGE_SPANS)),  # as they were before it
        ("echoes", "i8", COUNT),  # the calm readings that a view must give before it is heard again
        ("echoing", "i8"),
        ("past_starts", "f8", 8),  # of the latest episodes, and the views that fired in each
        ("past_views", "u1", (8, COUNT)),
        ("first_day", "f8", COUNT),  # the peaks of the first day's episodes
    ],
    align=True,
)

CHANNEL = np.dtype(
    [
        ("scores", "f8", COUNT),
        ("model_scores", "f8", 2),  # they come less often than readings, and stand until the age in the next field
        ("model_scores_until", "f8", 2),
        ("time", "f8"),
        ("age", "f8"),  # seconds of readings; a reading counts as at least one
        ("period", "f8"),
        ("jitter", "f8"),  # how far gaps lie from the period, on average
        ("changed_at", "f8"),  # when the value last differed from the one before
        ("motion", MOTION),
        ("novelty", NOVELTY_STATE),
        ("daily", PROFILE),
        ("paired", PROFILE),
        ("partner", "i8"),  # the channel that best predicts this one, or -1
        ("partner_low", "f8"),  # where the bins of `paired` start, and how many there are to a unit
        ("partner_scale", "f8"),
        ("origin", "f8"),  # taken off values before their products are summed
        ("calibration", CALIBRATION),
        ("episode", EPISODE),
        ("min", "f8"),
        ("max", "f8"),
        ("past_limit", "i8"),  # each counts down the good readings that it takes to clear
        ("failing", "i8"),
        ("failed_reads", "i8"),  # in a row, and since when
        ("failed_since", "f8"),
        ("news", "i8"),
    ],
    align=True,
)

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
        ("news", "i8"),
    ],
    align=True,
)

# News: why the kernel has stopped at a row, for Python to deal with.
OPENED, WORSENED, CALMED, OUTLASTED, PAST_LIMIT, WITHIN_LIMIT, FAILING, READING_AGAIN = (1 << bit for bit in range(8))
CHANNEL_NEWS, GAP, REVIEW = (1 << bit for bit in range(3))
