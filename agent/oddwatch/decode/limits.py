"""What is read at most. Input past a limit is dropped and counted."""

MAX_PAYLOAD = 64 * 1024  # bytes in a message
MAX_BLOCK = 512 * 1024  # bytes in a message that holds a waveform
MAX_LINE = 4096  # bytes in a line of text
MAX_DEPTH = 12  # levels of nested JSON
MAX_FIELDS = 512  # in one reading, watched or not
MAX_CHANNELS = 64  # watched channels of a live sensor
MAX_NAME = 256  # characters in a topic, or in the name of a device or a field
MAX_TRACKED = 4096  # sensors that the decoder remembers; those with the fewest readings go first
LARGEST = 1e30  # beyond this a number is an error code, such as an instrument's 9.9e37 for overload

LONG_NAME = f"a name of over {MAX_NAME} characters"


class Dropped(Exception):
    """Input that cannot be used. The text is one of a fixed few, so that drops can be counted by it."""
