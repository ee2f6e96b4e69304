"""Files of readings: one reader for `replay`, `inspect` and `train`, and one writer."""

from oddwatch.tables.reader import read_files, read_tables
from oddwatch.tables.writer import write_csv

__all__ = ["read_files", "read_tables", "write_csv"]
