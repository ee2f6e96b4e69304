"""Numba compilation, with a cache that is neither stale nor fatal when damaged."""

import functools
import hashlib
import logging
import os
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")

log = logging.getLogger(__name__)


def _cache_folder() -> Path:
    """Numba misses an edit to a callee or a constant in another file, so the folder is named after them all."""
    package = Path(__file__).parents[1]
    sources = (path.read_bytes() for part in ("detectors", "engine") for path in sorted((package / part).glob("*.py")))
    key = hashlib.sha256(b"".join(sources)).hexdigest()[:16]
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache / "oddwatch") / f"kernels-{key}"


def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


# A sensor's record begins with the fields of a channel's presence, and one step serves both.
warnings.filterwarnings("ignore", "Record.* has been considered a subtype")

CACHE = _cache_folder()
_CACHED = _writable(CACHE)
numba.config.CACHE_DIR = str(CACHE)  # type: ignore[attr-defined]
_compile: Any = functools.partial(numba.njit, error_model="numpy")


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls. It may not allocate, and so needs nothing of Numba's runtime."""
    compiled = _compile(cache=_CACHED, nogil=True, _nrt=False)(function)
    if _CACHED:  # before it reads the cache Numba would start its compiler: 50 MB that such a kernel never uses
        compiled._cache.load_overload = compiled._cache._load_overload
    return cast(Callable[P, R], compiled)


def step(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only kernels call. It is cached as a part of them."""
    return cast(Callable[P, R], _compile(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)(function))


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A step that is compiled into its caller. For small ones that pass arrays on, which is dearer than their work."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "forceinline": True}
    return cast(Callable[P, R], _compile(**options)(function))


def load(first_call: Callable[[], object]) -> None:
    """Make the call that loads the kernels. A power cut can leave half a cache file: then compile afresh."""
    try:
        first_call()
    except Exception as error:
        log.warning("The compiled kernels in %s are unusable (%s); compiling them again.", CACHE, error)
        shutil.rmtree(CACHE, ignore_errors=True)
        first_call()
