"""CPU time from bytes to readings, beside the standard library's parsing alone of the same bytes."""

import csv
import json
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from oddwatch.decode.decoder import Decoder
from oddwatch.tables import read_tables

NAMES = ("temperature", "humidity", "pressure", "flow", "current", "power", "speed", "level")
START = 1_773_475_200
READINGS = 125_000


def least_cpu(job) -> float:
    spent = []
    for _ in range(3):
        began = time.process_time()
        job()
        spent.append(time.process_time() - began)
    return min(spent)


def report(what: str, ours, peer_name: str, peer) -> None:
    own, theirs = (1e6 * least_cpu(job) / READINGS for job in (ours, peer))
    print(f"{what:34} {own:5.2f} us a reading; {own / theirs:.1f} x the time of {peer_name}")


def messages(payloads: list[bytes]) -> None:
    decoder, topics = Decoder(), [f"sensors/{i}" for i in range(100)]
    for i, payload in enumerate(payloads):
        decoder.message(topics[i % 100], payload, START + READINGS)
        if i % 600 == 0:
            decoder.drain()


def serial(data: bytes) -> None:
    decoder = Decoder()
    for start in range(0, len(data), 4096):
        decoder.serial("port", data[start : start + 4096], START)
        decoder.drain()


def main() -> None:
    rows = np.random.default_rng(0).normal(50, 3, (READINGS, len(NAMES))).round(3).tolist()
    fields = [dict(zip(NAMES, row, strict=True)) for row in rows]
    stamps = [datetime.fromtimestamp(START + i, UTC).isoformat() for i in range(READINGS)]
    flat = [json.dumps(each).encode() for each in fields]
    nested = [json.dumps({"time": stamp, "pump": each}).encode() for stamp, each in zip(stamps, fields, strict=True)]
    for what, payloads in (("JSON message", flat), ("nested JSON with its own time", nested)):
        report(what, lambda p=payloads: messages(p), "json.loads", lambda p=payloads: all(map(json.loads, p)))

    columns = [",".join(map(str, row)) for row in rows]
    labelled = [",".join(f"{name}:{value}" for name, value in each.items()) for each in fields]
    for what, lines in (("serial columns", columns), ("serial label:value pairs", labelled)):
        data = "\r\n".join(lines).encode()

        def split(data=data) -> None:
            all([float(cell.rpartition(b":")[2]) for cell in line.split(b",")] for line in data.splitlines())

        report(what, lambda data=data: serial(data), "split and float", split)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pump.csv")
        lines = [",".join(("time", *NAMES)), *map("{},{}".format, stamps, columns)]
        path.write_text("\n".join(lines))

        def with_csv() -> None:
            all((datetime.fromisoformat(row[0]), *map(float, row[1:])) for row in csv.reader(lines[1:]))

        report("CSV file of a million values", lambda: read_tables(path), "csv and float", with_csv)


if __name__ == "__main__":
    main()
