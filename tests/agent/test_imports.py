import ast
import graphlib
from pathlib import Path

import oddwatch

ROOT = Path(oddwatch.__file__).parent
PACKAGES = {file.parent.name for file in ROOT.glob("*/__init__.py")}


def imported_names(file):
    """Includes imports inside functions, and those made only for type checking."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = file.relative_to(ROOT.parent).parts[: -node.level] if node.level else ()
            module = node.module.split(".") if node.module else ()
            yield from ([*base, *module, alias.name] for alias in node.names)


def imported_by(package):
    names = [name for file in (ROOT / package).rglob("*.py") for name in imported_names(file)]
    return {name[1] for name in names if name[0] == "oddwatch" and len(name) > 1} & PACKAGES - {package}


def test_the_packages_import_each_other_without_cycles():
    imports = {package: imported_by(package) for package in PACKAGES}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # a CycleError names the cycle
    assert order.index("common") < order.index("engine") < order.index("daemon")


def test_sources_do_not_import_publish():
    assert "mqtt" in imported_by("sources")
    assert "publish" not in imported_by("sources")
