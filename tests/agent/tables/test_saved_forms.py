"""Two tables, saved in the many ways that people and programs save them."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.config.table_options import TableOptions
from oddwatch.tables import read_files

START = datetime(2026, 3, 12, 22, tzinfo=UTC)
TIMES = [START + timedelta(minutes=150 * i) for i in range(12)]
TABLES = {
    "freezer": {"température": [-18.4, -18.6, -9.25, -19, -18.7, 0.5, -15.8, -17.9, -18.5, -18.8, -19.1, -18.6]},
    "pump": {
        "flow": [18.4, 18.6, 0, 0, 17.9, 18.1, 18.25, 0, 18.3, 18.2, 18.7, 18.5],
        "pressure": [1013.2, 1013.1, 998.5, 997, 1012.6, 1012.4, 1012.5, 999.2, 1012, 1011.8, 1011.9, 1011.7],
        "rpm": [1452, 1455, 0, 0, 1447, 1449, 1450, 0, 1451, 1448, 1456, 1453],
    },
}


def rows(table, date="%Y-%m-%d %H:%M:%S", number=str, time="time"):
    stamp = date if callable(date) else lambda moment: moment.strftime(date)
    body = ([stamp(moment), *map(number, values)] for moment, *values in zip(TIMES, *table.values(), strict=True))
    return [[time, *table], *body]


def text(cells, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in cells)


def quoted(cells):
    return [[f'"{cell}"' for cell in row] for row in cells]


def comma(value):
    return str(value).replace(".", ",")


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(".,", ",."))


def below_header(table, line):
    header, body = text(rows(table)).split("\n", 1)
    return f"{header}\n{line}\n{body}"


def long_form(table, key, by_channel=False):
    body = [[row[0], name, cell] for row in rows(table)[1:] for name, cell in zip(table, row[1:], strict=True)]
    return text([["time", key, "value"], *(sorted(body, key=lambda row: row[1]) if by_channel else body)])


def objects(table):
    header, *body = rows(table, "%Y-%m-%dT%H:%M:%SZ", number=float)
    return [dict(zip(header, row, strict=True)) for row in body]


DATES = [
    *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S.000+00:00", "%Y-%m-%d %H:%M", "%Y/%m/%d %H:%M:%S", "%Y%m%d%H%M%S"),
    *("%d.%m.%Y %H:%M", "%d.%m.%y %H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%-m/%-d/%y %-H:%M"),
    *("%d-%b-%Y %H:%M:%S", "%d %B %Y %H:%M", "%a %b %d %H:%M:%S %Y", "%Y-%m-%d %H:%M:%S UTC", "%Y%m%dT%H%M%SZ"),
    *("%d/%m/%y %H:%M", "%H:%M:%S %d.%m.%Y", "%Y年%m月%d日 %H:%M", "%Y.%m.%d %H:%M:%S", "%Y-%m-%d_%H-%M-%S"),
]
FORMS = {
    **{f"date {date}": lambda t, date=date: text(rows(t, date)) for date in DATES},
    "date with a comma": lambda t: text(quoted(rows(t, "%b %d, %Y, %I:%M %p"))),
    "date of an e-mail": lambda t: text(quoted(rows(t, "%a, %d %b %Y %H:%M:%S +0000"))),
    "offset": lambda t: text(rows(t, lambda m: f"{m + timedelta(hours=5.5):%Y-%m-%dT%H:%M:%S}+05:30")),
    "epoch": lambda t: text(rows(t, lambda m: f"{m.timestamp():.0f}")),
    "epoch ms": lambda t: text(rows(t, lambda m: f"{m.timestamp():.0f}000", time="ts")),
    "epoch ns, oddly named": lambda t: text(rows(t, lambda m: f"{m.timestamp():.0f}000000000", time="when")),
    "epoch in exponent form": lambda t: text(rows(t, lambda m: f"{m.timestamp():.18e}")),
    "spreadsheet days": lambda t: text(rows(t, lambda m: f"{m.timestamp() / 86400 + 25569:.8f}")),
    "date and time apart": lambda t: text(rows(t, "%d.%m.%Y,%H:%M", time="Date,Time")),
    "time before date": lambda t: text(rows(t, "%H:%M:%S,%Y-%m-%d", time="Time,Date")),
    "calendar columns": lambda t: text(rows(t, "%Y,%m,%d,%H,%M", time="Year,Month,Day,Hour,Minute")),
    "unnamed time": lambda t: text(rows(t, time="")),
    "semicolons": lambda t: text(rows(t), ";"),
    "tabs": lambda t: text(rows(t), "\t"),
    "bars": lambda t: text(rows(t), "|"),
    "spaces": lambda t: text(rows(t), "   "),
    "spaces around commas": lambda t: text(rows(t), " , "),
    "markdown": lambda t: text([["", *row, ""] for row in rows(t)], " | ").replace("\n", "\n|---|---|\n", 1),
    "decimal commas": lambda t: text(rows(t, number=comma), ";"),
    "decimal commas and tabs": lambda t: text(rows(t, number=comma), "\t"),
    "decimal commas in quotes": lambda t: text(quoted(rows(t, number=comma))),
    "thousands dots": lambda t: text(rows(t, number=german), ";"),
    "thousands commas": lambda t: text(quoted(rows(t, number="{:,}".format))),
    "thousands spaces": lambda t: text(
        rows(t, number=lambda v: f"{v:,}".replace(",", "\u202f").replace(".", ",")), ";"
    ),
    "exponents": lambda t: text(rows(t, number="{:E}".format)),
    "units": lambda t: text(rows(t, number="{} °C".format)),
    "typeset minus": lambda t: text(rows(t, number=lambda v: str(v).replace("-", "\u2212"))),
    "trailing minus": lambda t: text(rows(t, number=lambda v: f"{-v}-" if v < 0 else str(v))),
    "CRLF": lambda t: text(rows(t), end="\r\n"),
    "CR": lambda t: text(rows(t), end="\r"),
    "no final newline": lambda t: text(rows(t)).rstrip(),
    **{name: lambda t, name=name: text(rows(t)).encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
    "sep line": lambda t: "sep=;\n" + text(rows(t), ";"),
    "title": lambda t: "Plant 2, March 2026\n\n" + text(rows(t)),
    "export details": lambda t: "Logger,TR-71\nSerial,52140\nExported,2026-03-20 10:00\nInterval,150\n" + text(rows(t)),
    "a time above the header": lambda t: "2026-03-20 10:00,export\n" + text(rows(t)),
    "comments": lambda t: "# logger 1.2\n# every 150 min, 3 probes\n" + text(rows(t)) + "# end\n",
    "commented header": lambda t: "# " + text(rows(t)),
    "groups above the names": lambda t: ",".join(["", *["Hall"] * len(t)]) + "\n" + text(rows(t)),
    "units row": lambda t: below_header(t, ",".join(["", *["°C"] * len(t)])),
    "Campbell header": lambda t: below_header(t, "TS" + ",Deg C" * len(t) + "\n" + ",Avg" * len(t)),
    "empty rows": lambda t: text(rows(t), end="\n\n") + "," * len(t) + "\n",
    "header again": lambda t: text(rows(t)[:6] + rows(t)[:1] + rows(t)[6:]),
    "totals": lambda t: text([*rows(t), ["Total", *["999"] * len(t)]]),
    "trailing separator": lambda t: text(rows(t), end=",\n"),
    "data frame index": lambda t: text([[str(i - 1) if i else "", *row] for i, row in enumerate(rows(t))]),
    "time last": lambda t: text([[*row[1:], row[0]] for row in rows(t)]),
    "remarks": lambda t: text(
        [[*row, '"a, b\nc"' if i % 4 == 1 else "" if i else "note"] for i, row in enumerate(rows(t))]
    ),
    "inch mark": lambda t: text(
        [[*row, '2" pipe' if i == 3 else "" if i else "note"] for i, row in enumerate(rows(t))]
    ),
    "one site": lambda t: text([[*row, "north" if i else "site"] for i, row in enumerate(rows(t))]),
    "padding of a power cut": lambda t: text(rows(t)) + "\0" * 40,
    "newest first": lambda t: text(rows(t)[:1] + rows(t)[:0:-1]),
    "sorted by value": lambda t: text(rows(t)[:1] + sorted(rows(t)[1:], key=lambda row: row[1])),
    "halves swapped": lambda t: text(rows(t)[:1] + rows(t)[7:] + rows(t)[1:7]),
    "long": lambda t: long_form(t, "variable"),
    "long, by channel": lambda t: long_form(t, "channel", by_channel=True),
    "long, with row numbers": lambda t: "".join(
        f"{i or ''},{x}\n" for i, x in enumerate(long_form(t, "field").splitlines())
    ),
    "serial monitor": lambda t: text([[r[0] + " ->", *map("{}:{}".format, t, r[1:])] for r in rows(t)[1:]], " "),
    "HOBO logger": lambda t: (
        '"Plot Title: 7"\n'
        + text(
            [str(i) if i else '"#"', *row]
            for i, row in enumerate(
                rows(t, lambda m: f"{m - timedelta(hours=5):%m/%d/%y %I:%M:%S %p}", time='"Date Time, GMT-05:00"')
            )
        )
    ),
    "JSON lines": lambda t: "".join(json.dumps(item) + "\n" for item in objects(t)),
    "JSON array": lambda t: json.dumps(objects(t), indent=2),
    "JSON in an envelope": lambda t: json.dumps({"count": 12, "data": objects(t)}),
}


def read(tmp_path, content, name="log", **options):
    path = tmp_path / f"{name}.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_files([path], TableOptions(**{"timezone": "UTC"} | options))


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_clean_table(tmp_path, name, form):
    table = TABLES[name]
    [readings] = read(tmp_path, FORMS[form](table), name, timezone=None if form == "HOBO logger" else "UTC")
    assert (readings.sensor, readings.channels) == (name, tuple(table))
    assert readings.times.tolist() == [moment.timestamp() for moment in TIMES]
    assert readings.values.T.tolist() == list(table.values())


@pytest.mark.parametrize("key", ["sensor", "name", "Messstelle"])
def test_long_rows_that_share_their_times_are_one_sensor(tmp_path, key):
    [readings] = read(tmp_path, long_form(TABLES["pump"], key))
    assert dict(zip(readings.channels, readings.values.T.tolist(), strict=True)) == TABLES["pump"]


IN_DOUBT = [  # a file, the option that its refusal names, that option's value, then the first time and value
    ("time,a\n03/04/2026 08:00,1\n03/04/2026 09:00,2\n", "dates", "day-first", "2026-04-03T08:00Z", 1),
    ("time,a\n03/04/2026 08:00,1\n03/05/2026 09:00,2\n", "dates", "month-first", "2026-03-04T08:00Z", 1),
    ("time,a\n26/03/14 08:00,1\n26/03/14 09:00,2\n", "dates", "year-first", "2026-03-14T08:00Z", 1),
    ("time;a\n2026-03-14 08:00;1.234\n2026-03-14 09:00;987\n", "decimal", "comma", "2026-03-14T08:00Z", 1234),
    ('time,a\n2026-03-14 08:00,"1,234"\n2026-03-14 09:00,"1,250"\n', "decimal", "point", "2026-03-14T08:00Z", 1234),
    ("time\ta\n2026-03-14 08:00\t1,234\n2026-03-14 09:00\t1,250\n", "decimal", "comma", "2026-03-14T08:00Z", 1.234),
    ("level\n21,4\n21,5\n21,7\n", "decimal", "comma", "1970-01-01T00:00Z", 21.4),
    ("time,a\n2026-03-14 08:00 CET,1\n2026-03-14 09:00 CET,2\n", "timezone", "Europe/Paris", "2026-03-14T07:00Z", 1),
    ("time,a\n2026-03-14 08:00Z,1\n".encode("utf-16-le"), "encoding", "utf-16-le", "2026-03-14T08:00Z", 1),
    ("time~a\n2026-03-14 08:00Z~1\n2026-03-14 09:00Z~2\n", "separator", "~", "2026-03-14T08:00Z", 1),
]


@pytest.mark.parametrize(("content", "option", "choice", "time", "value"), IN_DOUBT)
def test_a_file_in_doubt_is_refused_with_the_option_that_settles_it(tmp_path, content, option, choice, time, value):
    with pytest.raises(OddwatchError, match=f"--{option}"):
        read(tmp_path, content, timezone=None if option == "timezone" else "UTC")
    [readings] = read(tmp_path, content, **{option: choice})
    assert (readings.times[0], readings.values[0, 0]) == (datetime.fromisoformat(time).timestamp(), value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("time,a\n", "no rows"),
        (text(zip(*rows(TABLES["pump"]), strict=True)), "Transpose"),
        ('Year,Month,Day,Hour,Minute,t\n2026,"03,12,22,00,-18.4\n2026,03,13,00,nan', "cells"),
        (b"PK\x03\x04\x14\x00", "workbook"),
        (b"\x1f\x8b\x08\x00", "compressed"),
        (np.random.default_rng(0).bytes(5000), "not text"),
        ("time,a\n" + "1," * 600_000, "over a million"),
        ("time,door\n2026-03-14 08:00,open\n2026-03-14 09:00,shut\n", "no column but the time"),
        ("time,t\n2026-03-14 08:00,20 °C\n2026-03-14 09:00,68 °F\n", "changes its unit from °C to °F"),
        (text(rows(TABLES["freezer"], number="{:.1f}".format)).replace(".", ","), "commas mark decimals"),
        (text(rows(TABLES["pump"], number=comma)), "commas mark decimals"),
        (text(rows(TABLES["pump"])) + text(rows(TABLES["freezer"])), "second table"),
        (text(rows(TABLES["pump"], "%d. März %Y %H:%M")), "no readable time"),
        (text(rows(TABLES["pump"], "%d/%m/%Y %H:%M")) + "03/15/2026 08:00,1,2,3\n", "no one order"),
        (text(rows(TABLES["pump"], lambda m: f"{m.timestamp() * 1000:.5E}")), "rounded"),
        ('{"time": 1, "a": ' + "[" * 50 + "]" * 50 + "}\n", "nested"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(OddwatchError, match=cause):
        read(tmp_path, content)
