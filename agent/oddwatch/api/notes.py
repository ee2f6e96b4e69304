"""What is worth telling about a run besides its alerts. `replay` prints it, and Python gets warnings."""

import warnings
from collections.abc import Collection, Iterable, Mapping

from oddwatch.common.errors import OddwatchError
from oddwatch.engine import Engine, Trained
from oddwatch.engine.trained import entry_for, trained_for


def bundle_notes(bundle: object, trained: Mapping[str, Trained], seen: Mapping[str, Collection[str]]) -> list[str]:
    """Where a bundle does not fit. `seen` has the channels of each sensor."""
    if all(entry_for(sensor, trained) is None for sensor in seen):
        return [
            f"{bundle} is for other sensors ({', '.join(trained)}); "
            "a table's sensor is its file's stem, and a frame's is its `name`"
        ]
    notes = []
    for sensor, channels in seen.items():
        models = trained_for(sensor, trained).models
        if models and (absent := [name for name in models.spec.channels if name not in channels]):
            notes.append(f"the models of {sensor} were trained on {', '.join(absent)}, which it lacks")
    return notes


def model_notes(engine: Engine) -> list[str]:
    return [f"the models of {sensor} were set aside: {problem}" for sensor, problem in engine.model_errors().items()]


def without_advice(error: OddwatchError) -> str:
    """The table reader's errors end in a sentence about options of the command line."""
    return str(error).rsplit(". ", 1)[0]


def warn(notes: Iterable[str], depth: int = 1) -> None:
    """`depth` counts the calls between the user's line and this one."""
    for note in notes:
        warnings.warn(note, stacklevel=depth + 2)
