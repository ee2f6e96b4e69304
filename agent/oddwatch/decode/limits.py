"""What is read at most. Input past a limit is dropped and counted."""

MAX_PAYLOAD = 64 * 1024  # bytes in a message
MAX_LINE = 4096  # bytes in a serial line
MAX_DEPTH = 8  # levels of nested JSON
MAX_FIELDS = 256  # numbers in one reading, watched or not
MAX_CHANNELS = 64  # watched channels of a live sensor
MAX_NAME = 256  # characters in the name of a sensor or a field
MAX_TRACKED = 2048  # topics, and sensors, that the decoder remembers
LARGEST = 1e30  # beyond this a number is an error code, such as an instrument's 9.9e37 for overload


class Dropped(Exception):
    """Input that cannot be used. The text is one of a fixed few, so that drops can be counted by it."""
