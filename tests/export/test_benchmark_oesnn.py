import json

import numpy as np
import pytest
from click.testing import CliRunner

from oddwatch_export.benchmark import oesnn
from oddwatch_export.benchmark.nab_data import load_nab
from oddwatch_export.cli import main


@pytest.fixture
def clone(tmp_path):
    """NAB's layout, with one made-up file that has a burst of noise in each half."""
    stamps = [str(np.datetime64("2015-01-01T00:00:00") + 300 * row).replace("T", " ") for row in range(2000)]
    values = np.random.default_rng(0).normal(size=2000)
    values[np.r_[700:760, 1600:1660]] *= 30
    (tmp_path / "data/realTraffic").mkdir(parents=True)
    (tmp_path / "labels").mkdir()
    rows = "".join(f"{stamp},{value}\n" for stamp, value in zip(stamps, values, strict=True))
    (tmp_path / "data/realTraffic/a.csv").write_text("timestamp,value\n" + rows)
    windows = [[stamps[first] + ".000000", stamps[first + 59] + ".000000"] for first in (700, 1600)]
    (tmp_path / "labels/combined_windows.json").write_text(json.dumps({"realTraffic/a.csv": windows}))
    return tmp_path


def test_a_clone_is_read_with_its_windows_as_rows(clone):
    (recording,) = load_nab(clone)
    assert (recording.category, recording.probation) == ("realTraffic", 300)
    assert recording.windows == [slice(700, 760), slice(1600, 1660)]


def test_tuning_beats_the_default_and_the_figures_do_not_depend_on_threads(clone):
    words = ["benchmark", "oesnn", str(clone), "--evaluations", "150"]
    table = CliRunner().invoke(main, words, catch_exceptions=False).stdout
    assert table == CliRunner().invoke(main, [*words, "--jobs", "3"]).stdout
    rows = [line.split(" | ") for line in table.split("\n\n")[0].splitlines()[3:]]
    f1 = {row[0].removeprefix("| "): float(row[1]) for row in rows}
    assert f1["colony, network"] > f1["default"] > f1["flag everything"] == pytest.approx(2 * 120 / 2120, abs=1e-3)
    assert f1["published: set 2"] == 0.603


def test_the_honest_variants_never_see_the_labels_that_they_are_scored_on(clone, monkeypatch):
    lengths = []
    monkeypatch.setattr(
        oesnn.LabelledSeries, "tune", lambda stream, *_: lengths.append(len(stream.truth)) or oesnn.AUTHORS
    )
    oesnn.measure(load_nab(clone)[0], 1, map)
    assert lengths[3:] == [1000, 1166, 1333, 1500, 1666, 1833]


def test_another_folder_is_refused(tmp_path):
    result = CliRunner().invoke(main, ["benchmark", "oesnn", str(tmp_path)])
    assert result.exit_code == 1
    assert "Give a clone" in result.output
