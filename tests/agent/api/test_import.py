import subprocess
import sys

import pytest

import oddwatch


def loaded_by(code):
    script = f"import sys; before = set(sys.modules); {code}; print(*set(sys.modules) - before)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_the_package_loads_only_the_standard_library():
    loaded = loaded_by("import oddwatch")
    assert {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names} == {"oddwatch"}


def test_the_error_and_the_alert_need_no_arrays():
    assert not {"numpy", "numba"} & loaded_by("from oddwatch import Alert, OddwatchError")


def test_a_mapping_is_judged_without_a_frame_library():
    loaded = loaded_by("import oddwatch; oddwatch.detect({'time': range(300), 'level': [4] * 300})")
    assert "numba" in loaded and not {"pandas", "polars"} & loaded


def test_every_exported_name_is_there_and_no_other():
    assert [getattr(oddwatch, name).__name__ for name in oddwatch.__all__] == oddwatch.__all__
    assert set(oddwatch.__all__) <= set(dir(oddwatch))
    with pytest.raises(AttributeError):
        oddwatch.detcet  # noqa: B018
