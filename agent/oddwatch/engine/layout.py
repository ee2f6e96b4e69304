"""What the kernel keeps of a sensor and of each channel, as plain records."""

import numpy as np

from oddwatch import detectors
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.detectors.signal import AVERAGE_SPANS, CONTEXTS, SIGNAL
from oddwatch.engine.presence import PRESENCE
from oddwatch.engine.screen import SCREEN
from oddwatch.engine.views import COUNT

VERSION = 2  # of everything here but the detectors' own state, and of the signal
BLOCKS = 48
SPEEDS = 256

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
        ("opening", "f8", COUNT),  # the scores with which the episode began
        ("episode_peaks", "f8", COUNT),
        ("late_peaks", "f8", COUNT),  # since the episode's last deadline
        ("dismissed", "f8", COUNT),  # the episode's peaks when it was dismissed, or those of the pattern that covers it
        ("echoes", "f8", COUNT),  # the calm readings that a view must give before it is heard again
        ("past_peaks", "f8", (8, COUNT)),  # of each of the latest episodes
        ("peaks", "f8", (BLOCKS, COUNT)),  # the highest score in each past block
    ]
)
# What its fields hold before anything is learned, if not zero.
UNKNOWN = dict.fromkeys(
    ("scores", "block", "episode_peaks", "late_peaks", "dismissed", "past_peaks", "peaks"), NO_SCORE
)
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
        ("floor", "f8"),  # the top of its lowest level, and the share of readings that lie there
        ("resting", "f8"),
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
        ("excused_for", "i8"),  # wrong readings, while a dismissed pattern covers it
        ("since", "f8"),
        ("opened_at", "f8"),
        ("readings", "i8"),
        ("wake_at", "i8"),  # the reading at which it brings the event LASTED
        ("present", "f8"),  # its height: now, at most, and before and since its last deadline
        ("height", "f8"),
        ("early_height", "f8"),
        ("late_height", "f8"),
        ("depth", "f8"),  # its greatest size, which unlike its height does not grow by lasting
        ("worse_at", "f8"),  # the height and the depth that are news
        ("deeper_at", "f8"),
        ("furthest", "f8"),  # the strongest evidence against one reading, and that reading
        ("peak", "f8"),
        ("sudden", "i8"),  # it was gross within a day
        ("wrong_readings", "i8"),  # in all, and in a row
        ("wrong_run", "i8"),
        ("came_back", "i8"),  # its value has been in its usual range again for a while, and for how many readings now
        ("in_range", "i8"),
        ("told_beneath", "i8"),  # incidents that its copy has raised
        ("states", "i8", CONTEXTS),  # a bit for each state in which it was wrong, and its calm readings in those
        ("proof", "i8", CONTEXTS),
        ("loud_until", "i8"),  # the last of its readings at which a quick view fired
        ("spans", "i8", 2),  # of the quickest views of level and of change that saw it clearly; slower ones only echo
        ("calm_readings", "i8"),
        ("calm_seconds", "f8"),
        ("deadline", "f8"),  # when it may become the new normal, given as many readings as the next field says
        ("deadline_readings", "i8"),
        ("averages", "f8", len(AVERAGE_SPANS)),  # as they were before it
        ("echoing", "i8"),
        ("past_starts", "f8", 8),  # of the latest episodes
        ("past_heights", "f8", 8),
    ]
)

CHECKS = np.dtype(
    [
        ("min", "f8"),
        ("max", "f8"),
        ("past_limit", "i8"),
        ("failing", "i8"),  # each counts down the good readings that it takes to clear
        ("glitching", "i8"),
        ("missing", "i8"),
        ("failed_reads", "i8"),  # in a row, since when, and how many at hours at which it usually works
        ("failed_since", "f8"),
        ("unexcused", "i8"),
        ("code", "f8"),  # the latest reading that was left out
        ("failing_since", "f8"),
        ("longest_run", "i8"),  # of failed reads since then, and the run that has been taken as its habit
        ("usual_run", "i8"),
        ("glitches", "i8"),
        ("glitches_until", "f8"),  # the age up to which another is no news
    ]
)

ALWAYS, NEVER = -1, -2  # in place of a condition's channel: there is no condition, or that channel is not known yet

LIMIT = np.dtype(
    [
        ("delay", "f8"),
        ("condition", "i8"),  # the channel that must lie in this range for the limits to apply
        ("least", "f8"),
        ("most", "f8"),
        ("latest", "f8"),  # its latest measurement, and the latest that was past a limit
        ("value", "f8"),
        ("broken_since", "f8"),  # without a break; infinite if it is not
        ("since", "f8"),  # as that stood when the incident began
        ("kept_since", "f8"),
        ("good_reads", "i8"),
        ("mended_at", "f8"),  # when the latest incident came back within the limits
        ("breaks", "i8"),  # incidents that followed one another closely, and the longest time between two
        ("lull", "f8"),
        ("hold", "f8"),  # seconds for which it must be kept before the incident clears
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

DETECTOR_STATES = np.dtype([(detector.name, detector.state) for detector in detectors.ALL], align=True)

COMMON = [
    ("events", "i8"),
    ("column", "i8"),  # of the readings
    ("taken", "i8"),  # the latest row had a measurement for it
    ("presence", np.dtype(PRESENCE)),
    ("screen", SCREEN),
    ("signal", SIGNAL),
    ("calibration", CALIBRATION),
    ("episode", EPISODE),
    ("checks", CHECKS),
    ("limit", LIMIT),
    ("pairing", PAIRING),
]
CHANNEL = np.dtype([*COMMON, ("views", VIEWS), ("detectors", DETECTOR_STATES)], align=True)

SENSOR = np.dtype(
    [
        *PRESENCE,
        ("gap_from", "f8"),  # of the silence that has just ended, and when it became too long
        ("gap_noticed", "f8"),
        ("pairings", "i8"),  # rows in the sums of products, and the row at which partners are next chosen
        ("review_at", "i8"),
        ("events", "i8"),
        ("has_limits", "i8"),
        ("stopped", "i8"),  # on purpose, so only its limits are checked
        ("shaft", "i8"),  # the channel with the machine's speed, or -1
        ("speed", "f8"),  # as of its latest change
        ("new_speed", "i8"),  # counts down from a change to a speed that it has seen little of
        ("speeds", "u1", SPEEDS),  # changes to each
    ]
)

# Events: why the kernel has stopped at a row, for Python to deal with.
OPENED, WORSENED, NEWS, LASTED, CALMED, OUTLASTED = (1 << bit for bit in range(6))
PAST_LIMIT, WITHIN_LIMIT, FAILING, READING_AGAIN, FAILS_BY_HABIT = (1 << bit for bit in range(6, 11))
GLITCH, GLITCH_OVER, MISSING, BACK = (1 << bit for bit in range(11, 15))
CHANNEL_EVENT, GAP, REVIEW, SPEED_KNOWN = (1 << bit for bit in range(4))
