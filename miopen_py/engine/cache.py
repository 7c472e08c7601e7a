"""What the process remembers of its calls. All threads share it."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from .. import system
from ..runtime import handle

Value = TypeVar("Value")

MAX_ENTRIES = 4096
SAMPLE_SIZE = 3

_changing = threading.RLock()  # held to change any cache; a look-up needs no lock


def _unlock_in_child() -> None:
    global _changing
    _changing = threading.RLock()


system.after_fork(_unlock_in_child)


class _Entry(Generic[Value]):
    __slots__ = ("last_use", "value")

    def __init__(self, value: Value, last_use: int) -> None:
        self.value, self.last_use = value, last_use


class Cache(Generic[Value]):
    """When it is full, it evicts the least recently used of a few entries taken at random.

    A strict LRU cache would miss on every call of a loop that uses one key more than the cache holds.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry[Value]] = {}
        self._keys: list[Hashable] = []
        self._clock = 0

    @functools.cached_property
    def _random(self) -> Any:
        import random  # only now, to keep it out of `import miopen_py`

        return random.Random(0)

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> Value | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.last_use = self._clock
        return entry.value

    def add(self, key: Hashable, value: Value) -> None:
        with _changing:
            while len(self._keys) >= MAX_ENTRIES:
                self._evict()
            self._keys.append(key)
            self._entries[key] = _Entry(value, self._clock)
            self._clock += 1

    def remove_where(self, is_stale: Callable[[Any], bool]) -> None:
        with _changing:
            self._entries = {key: entry for key, entry in self._entries.items() if not is_stale(key)}
            self._keys = list(self._entries)

    def clear(self) -> None:
        self.remove_where(lambda key: True)

    def _evict(self) -> None:
        def last_use(place: int) -> int:
            entry = self._entries.get(self._keys[place])
            return entry.last_use if entry else -1  # Ctrl-C can leave a key without its entry

        oldest = min(self._random.choices(range(len(self._keys)), k=SAMPLE_SIZE), key=last_use)
        self._keys[oldest], self._keys[-1] = self._keys[-1], self._keys[oldest]
        self._entries.pop(self._keys.pop(), None)


choices: Cache[Any] = Cache()  # by problem
launchers: Cache[list[Any]] = Cache()  # by the arguments of an op
on_stale: list[Callable[[], None]] = []  # each drops the plans that another part of the package keeps


def forget_launchers() -> None:
    """Drop the launchers, and the plans that `on_stale` knows of, because a choice has changed."""
    launchers.clear()
    for drop in on_stale:
        drop()


def forget() -> None:
    """Empty the caches, and MIOpen's with them."""
    choices.clear()
    forget_launchers()
    handle.forget()
