"""How kernels are compiled, cached and called."""

import hashlib
import logging
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache

from online.kernels.compiler.linking import link_when_called

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("online")

# Kernels allocate nothing, so reference counting is off. There is no fastmath, not even contraction:
# a prediction must have the same bits wherever it is inlined.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

SIGNATURE_TYPES = dict(vars(numba.types))  # the names that an entry's signature may use

# numba watches only the file of a cached function, not the files of the kernels that it calls.
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Let entries and other kernels call this function, with positional arguments. Python can still call it."""
    link_when_called(function, force_inline=False)
    return function


def inline(function: Function) -> Function:
    """Like `kernel`, for a function so small or so hot that the call would show."""
    link_when_called(function, force_inline=True)
    return function


class _Interpreting(threading.local):
    depth = 0  # above 0 while an entry runs with the JIT off


interpreting = _Interpreting()


class _Announcer(event.Listener):
    announced = False

    def on_start(self, event: Any) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            log.info("Compiling the kernels for this machine. This happens once and takes a few seconds.")

    def on_end(self, event: Any) -> None:
        pass


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it can compile, and scipy with it. Machine code needs none of that."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class Entry:
    """A kernel that Python calls. It is compiled, or read from the cache, on first use.

    `call` skips numba's dispatch, which costs as much as a whole step. So it checks no types: callers pass
    exactly those of the signature.
    """

    def __init__(self, function: Callable[..., Any], signature: str, nogil: bool) -> None:
        self._function, self._signature, self._nogil = function, signature, nogil
        function.__qualname__ += f"_{_SOURCES}"

    @cached_property
    def call(self) -> Callable[..., Any]:
        if numba.config.DISABLE_JIT:
            return self._interpret
        dispatcher = numba.njit(nogil=self._nogil, **_OPTIONS)(self._function)
        try:
            dispatcher._cache = _Cache(self._function)
        except RuntimeError:
            log.warning(
                "No folder for compiled code is writable, so every start compiles. Set NUMBA_CACHE_DIR."
            )
        with event.install_listener("numba:compile", _Announcer()):
            compiled = dispatcher.compile(eval(self._signature, SIGNATURE_TYPES))
        self._dispatcher = dispatcher  # owns the machine code
        return compiled

    def _interpret(self, *arguments: Any) -> Any:
        interpreting.depth += 1
        try:
            with np.errstate(all="ignore"):
                return self._function(*arguments)
        finally:
            interpreting.depth -= 1


def entry(signature: str, nogil: bool = False) -> Callable[[Callable[..., Any]], Entry]:
    """Declare an `Entry`. Batches release the GIL; for one event that would cost more than it frees."""
    return lambda function: Entry(function, signature, nogil)
