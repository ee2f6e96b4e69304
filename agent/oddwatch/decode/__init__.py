"""Bytes to readings, with no I/O and no clock. Start at `decoder.Decoder`."""
