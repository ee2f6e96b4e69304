from datetime import UTC, datetime

import numpy as np
import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.config.table_options import TableOptions
from oddwatch_export.label_files import read_labelled, read_marks
from oddwatch_export.labels import Mark

NOON = datetime(2026, 3, 14, 12, tzinfo=UTC).timestamp()
PUMP = Readings("Kühler", ("flow",), NOON + 60.0 * np.arange(200), np.zeros((200, 1)))
TABLE = TableOptions(timezone="UTC")


def read(tmp_path, content, notes=None):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_marks(path, [PUMP], TABLE, [] if notes is None else notes)


@pytest.mark.parametrize(
    "content",
    [
        "start,end\n2026-03-14 12:00,2026-03-14 13:00\n",
        "sensor,start,end,verdict,comment\nKühler,2026-03-14T12:00:00Z,2026-03-14T14:00:00+01:00,Fault,belt\n\n,,,,\n",
        "\ufeffSensor;Start;End\r\nKühler;14.03.2026 12:00;14.03.2026 13:00\r\n",
        "sensor;start;end\r\nKühler;14.03.2026 12:00;14.03.2026 13:00\r\n".encode("cp1252"),
        '"end"\t"start"\n"3/14/2026 1:00 PM"\t"3/14/2026 12:00 PM"'.encode("utf-16"),
        "start,end\n46095.5,46095.5416666667\n",
        f"start, end\n{NOON:.0f}, {1000 * (NOON + 3600):.0f}\n",
    ],
)
def test_labels_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == [Mark("Kühler", NOON, NOON + 3600, "fault")]


def test_labels_for_a_sensor_that_is_not_there_are_pointed_out(tmp_path):
    read(tmp_path, "sensor,start,end\nKühler,2026-03-14,2026-03-14\nKuhler,2026-03-14,2026-03-14\n", notes := [])
    assert "labels of Kuhler" in notes[0]


def test_a_date_alone_is_the_whole_day(tmp_path):
    (mark,) = read(tmp_path, "start,end,verdict\n2026-03-14,2026-03-14,ignore\n")
    assert mark.covers(PUMP).all()
    assert mark.end < NOON + 12 * 3600


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "columns start and end"),
        ("from,to\n1,2\n", "columns start and end"),
        ("start,end\n2026-03-14 12:00,soon\n", "'soon' is not a time"),
        ("start,end\n2026-03-14 12:00\n", "'' is not a time"),
        ("start,end\n2026-03-14 13:00,2026-03-14 12:00\n", "ends before it starts"),
        ("start,end,verdict\n2026-03-14 12:00,2026-03-14 13:00,bad\n", "'bad' is not a verdict"),
        ("start,end\n2020-01-01 12:00,2020-01-01 13:00\n", "no label covers"),
        ("sensor,start,end\nfan,2026-03-14 12:00,2026-03-14 13:00\n", "no label covers"),
        ('start,end\n"2026-03-14 12:00,2026-03-14 13:00\n', "not a table of labels"),
        ("start,end,label\n2026-03-14 12:00,2026-03-14 13:00,normal\n", "no column is headed verdict"),
        (b"PK\x03\x04", "workbook"),
        pytest.param("start,end\n" + "1,2\n" * 300_000, "million characters", id="huge"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(OddwatchError, match=f"labels.csv.*{cause}"):
        read(tmp_path, content)


def test_a_label_column_marks_faults_and_is_never_a_channel(tmp_path):
    path = tmp_path / "pump.csv"
    path.write_text("time,flow,anomaly\n" + "".join(f"{NOON + i:.0f},{i % 5},{int(3 <= i < 6)}\n" for i in range(10)))
    (history,), marks = read_labelled([path], TABLE, {}, "anomaly", [])
    assert history.channels == ("flow",)
    assert marks == [Mark("pump", NOON + 3, NOON + 5, "fault")]
    with pytest.raises(OddwatchError, match=r"No file has a column .* 'label'"):
        read_labelled([path], TABLE, {}, "label", [])
