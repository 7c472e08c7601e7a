"""Device memory: a pool, and the bookkeeping that makes it safe across streams."""

import collections
import contextlib
import threading
from collections.abc import Iterator, Sequence

from ..errors import OutOfMemoryError
from .device import GPU, Event

# The streams that may still be using a block, each with the event that ends its use. The null stream needs no event
# until another stream must wait for it, and None stands for {0: None}, so that the usual case costs nothing.
Uses = dict[int, Event | None] | None

MOST_IDLE_BLOCKS = 1024
MOST_IDLE_SHARE = 1 / 8  # of the device's memory


def size_class(nbytes: int) -> int:
    """Round up by an eighth at most, so that similar requests share blocks."""
    step = 256 if nbytes <= 2048 else 1 << (nbytes.bit_length() - 4)
    return -(-nbytes // step) * step


class Memory:
    """A block of GPU memory, and who is using it."""

    __slots__ = ("pointer", "uses", "writer")

    pointer: int
    uses: Uses
    writer: int

    def wait(self, device: GPU, stream: int, write: bool) -> None:
        """Make `stream` wait for the last writer and, if it will write, for the readers too."""
        uses = {0: None} if self.uses is None else dict(self.uses)
        if write or stream not in uses:
            for other, event in uses.items():
                if other != stream and (write or other == self.writer):
                    (event or Event(device, 0)).block(stream)

    def note(self, stream: int, event: Event | None, write: bool) -> None:
        if write:
            self.uses, self.writer = {stream: event} if stream else None, stream
        elif self.uses is not None:
            self.uses[stream] = event
        elif stream:
            with _noting:
                self.uses = {0: None, **(self.uses or {}), stream: event}


_noting = threading.RLock()


class Pooled(Memory):
    __slots__ = ("_pool", "_size")

    _pool: "Pool"
    _size: int

    def __del__(self) -> None:
        self._pool.idle[self.writer, self._size].append((self.pointer, self.uses))


class Borrowed(Memory):
    """Somebody else's memory. Its owner is let go only when our work on it has ended."""

    __slots__ = ("_owner", "_pool")

    def __init__(self, pool: "Pool", owner: object) -> None:
        self._pool, self._owner, self.uses, self.writer = pool, owner, {}, 0

    def __del__(self) -> None:
        if self._owner is not None and self._pool.device.alive():
            events = (self.uses or {0: None}).values()
            self._pool.retiring.append((self._owner, [event or Event(self._pool.device, 0) for event in events]))
            self._pool.retire()


class Pool:
    """One device's idle blocks. A block is reused only on the stream that wrote it last."""

    def __init__(self, device: GPU) -> None:
        self.device = device
        self.idle: dict[tuple[int, int], list[tuple[int, Uses]]] = collections.defaultdict(list)
        self.retiring: collections.deque[tuple[object, list[Event]]] = collections.deque()
        self.captured: list[Memory] = []  # a graph may be replayed at any time, so what it writes is never reused

    def allocate(self, nbytes: int, stream: int) -> Memory:
        size = size_class(nbytes)
        try:
            pointer, uses = self.idle[stream, size].pop()
        except IndexError:
            pointer, uses = self._malloc(size, stream), {} if stream else None
        memory = Pooled()
        memory.pointer, memory.uses, memory.writer, memory._pool, memory._size = pointer, uses, stream, self, size
        return memory

    def _malloc(self, size: int, stream: int) -> int:
        if size == 0:
            return 0
        counts = [(length, len(blocks)) for (_, length), blocks in self.idle.copy().items()]
        crowded = sum(count or 1 for _, count in counts) > MOST_IDLE_BLOCKS
        heavy = sum(length * count for length, count in counts) > MOST_IDLE_SHARE * self.device.memory_bytes
        if (crowded or heavy) and not self.device.capturing(stream):
            self.trim()
        try:
            return int(self.device.call("Malloc", size))
        except OutOfMemoryError:
            self.trim()
        try:
            return int(self.device.call("Malloc", size))
        except OutOfMemoryError:
            free, total = self.device.free_bytes(), self.device.memory_bytes
            raise OutOfMemoryError(
                f"{self.device} cannot allocate {size:,} bytes; {free:,} of {total:,} are free"
            ) from None

    def trim(self) -> None:
        """Give every idle block back to the driver."""
        self.device.synchronize()
        self.retire()
        for key in list(self.idle.copy()):
            blocks = self.idle.pop(key, [])
            with contextlib.suppress(IndexError):  # until it is empty; another thread may be taking from it too
                while True:
                    if pointer := blocks.pop()[0]:
                        self.device.call("Free", pointer)

    def retire(self) -> None:
        """Let go of the owners of borrowed memory that is no longer in use."""
        with contextlib.suppress(IndexError):
            for _ in range(len(self.retiring)):
                entry = self.retiring.popleft()
                if not all(event.done() for event in entry[1]):
                    self.retiring.appendleft(entry)
                    break


_pools: dict[GPU, Pool] = {}


def pool(device: GPU) -> Pool:
    return _pools.get(device) or _pools.setdefault(device, Pool(device))


@contextlib.contextmanager
def using(
    device: GPU, stream: int, uses: Sequence[tuple[Memory, bool]], fresh: Sequence[Memory] = ()
) -> Iterator[None]:
    """Order the block's work on `stream` with other streams' work on the same memory.

    `uses` pairs each block with whether it is written. `fresh` are blocks just allocated for this work.
    """
    if device.capturing(stream):
        pool(device).captured += fresh
        yield
        return
    uses = [*uses, *((memory, True) for memory in fresh)]
    for memory, write in uses:
        memory.wait(device, stream, write)
    try:
        yield
    finally:
        event = Event(device, stream) if stream else None
        for memory, write in uses:
            memory.note(stream, event, write)
