"""Listens to C++'s `std::cerr`, where MIOpen writes, as a C++ program would: by giving it another stream buffer.

The process's stderr is never redirected. A crash would lose all that was held, and a child process would inherit it.
"""

import ctypes
import functools
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any, Protocol

from . import loader
from ._ffi import ffi

IOS = "St9basic_iosIcSt11char_traitsIcEE"  # std::ios, in the names that libstdc++ exports
STREAMBUF = "St15basic_streambufIcSt11char_traitsIcEE"  # std::streambuf
STREAMBUF_WORDS, VTABLE_WORDS, VTABLE_HEADER_WORDS = 32, 16, 2
END_OF_FILE = -1


class Listener(Protocol):
    interruption: BaseException | None  # Ctrl-C that arrived during a write, for the listener to raise afterwards

    def keeps(self, text: bytes) -> bool:
        """Hear one write. Unless this returns True, the text goes on to stderr at once."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.listeners: list[Listener] = []


class Tap:
    """A `std::streambuf` whose `xsputn` and `overflow` are Python functions. It is in place only while one listens."""

    def __init__(self) -> None:
        cerr = ffi.cast("char *", _symbol("_ZSt4cerr"))
        self._ios = cerr + ffi.cast("intptr_t **", cerr)[0][-3]  # the vtable holds the offset of the virtual base
        self._get_buffer = ffi.cast("void *(*)(void *)", _symbol(f"_ZNK{IOS}5rdbufEv"))
        self._set_buffer = ffi.cast("void(*)(void *, void *)", _symbol(f"_ZN{IOS}5rdbufEPSt15basic_streambufIcS1_E"))
        self._sputn = ffi.cast("intptr_t(*)(void *, char *, intptr_t)", _symbol(f"_ZN{STREAMBUF}5sputnEPKcl"))
        self._pubsync = ffi.cast("int(*)(void *)", _symbol(f"_ZN{STREAMBUF}7pubsyncEv"))
        self._overrides = {
            f"_ZN{STREAMBUF}6xsputnEPKcl": self._callback("intptr_t(void *, char *, intptr_t)", self._xsputn),
            f"_ZN{STREAMBUF}8overflowEi": self._callback("int(void *, int)", self._overflow),
        }
        methods = list(ffi.cast("uintptr_t *", _symbol(f"_ZTV{STREAMBUF}"))[0:VTABLE_WORDS])
        for name, override in self._overrides.items():
            methods[methods.index(_symbol(name))] = int(ffi.cast("uintptr_t", override))
        self._vtable, self._buffer = ffi.new("uintptr_t[]", methods), ffi.new("void *[]", STREAMBUF_WORDS)
        ffi.cast("void(*)(void *)", _symbol(f"_ZN{STREAMBUF}C2Ev"))(self._buffer)
        self._buffer[0] = self._vtable + VTABLE_HEADER_WORDS
        self._original = self._get_buffer(self._ios)
        self._thread = _Thread()
        self._listeners: set[Listener] = set()  # of all threads
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # never freed: std::cerr is flushed after Python has ended

    def add(self, listener: Listener) -> None:
        """Let it hear this thread's writes. A race with `remove` can only send a line to stderr unheard."""
        self._listeners.add(listener)
        if (current := self._get_buffer(self._ios)) != self._buffer:
            self._original = current
            self._set_buffer(self._ios, self._buffer)
        self._thread.listeners.append(listener)

    def remove(self, listener: Listener) -> None:
        self._thread.listeners.remove(listener)
        self._listeners.discard(listener)
        if not self._listeners:
            self._set_buffer(self._ios, self._original)

    def pass_on(self, text: bytes) -> None:
        if self._original:
            self._sputn(self._original, text, len(text))
            self._pubsync(self._original)

    def _xsputn(self, this: Any, characters: Any, count: int) -> int:
        self._write(ffi.buffer(characters, count)[:])
        return count

    def _overflow(self, this: Any, character: int) -> int:
        if character != END_OF_FILE:
            self._write(bytes([character]))
        return 0

    def _write(self, text: bytes) -> None:
        listeners = self._thread.listeners
        if not (listeners and listeners[-1].keeps(text)):
            self.pass_on(text)

    def _callback(self, signature: str, method: Callable[..., int]) -> Any:
        def call(*arguments: Any) -> int:
            return method(*arguments)

        def interrupted(kind: object, error: BaseException, traceback: TracebackType) -> int:
            """Ctrl-C during a C call is raised in the next Python code to run, which is `call`. Finish the write."""
            for listener in self._thread.listeners[-1:]:
                listener.interruption = error
            return method(*traceback.tb_frame.f_locals["arguments"])

        return ffi.callback(signature, call, onerror=interrupted)


def _symbol(name: str) -> int:
    """An address as the system loader gave it to MIOpen: the program's own copy comes first."""
    for library in (ctypes.CDLL(None), ctypes.CDLL(loader.miopen().path)):
        if hasattr(library, name):
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0
    raise LookupError(name)


_taps: dict[str, Tap] = {}  # one is kept, even if two threads make the first call at once


@functools.cache
def tap() -> Tap | None:
    """None if MIOpen uses another C++ library than libstdc++, or if the system forbids callbacks."""
    try:
        return _taps.setdefault("cerr", Tap())
    except (LookupError, ValueError, MemoryError):
        return None
