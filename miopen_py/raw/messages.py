"""MIOpen says why a call failed only on stderr. This moves that text into the exception."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator

from ..errors import MIOpenError
from .process import nameless_file

_ERROR = re.compile(rb"^MIOpen Error: (?:\S*:\d+: )?(.*)\n?", re.MULTILINE)
_COMPILER = re.compile(rb"\berror: .*")
_one_at_a_time = threading.RLock()


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Hold back stderr; add MIOpen's error lines to a MIOpenError from the block, and pass the rest on."""
    with _one_at_a_time, nameless_file() as held:
        stderr, failure = os.dup(2), None
        try:
            os.dup2(held.fileno(), 2)
            yield
        except MIOpenError as error:
            failure = error
            raise
        finally:
            os.dup2(stderr, 2)
            held.seek(0)
            text = held.read()
            if failure:
                lines = dict.fromkeys(line.strip() for line in _COMPILER.findall(text)[:1] + _ERROR.findall(text))
                if said := b"; ".join(filter(None, lines)).decode(errors="replace"):
                    failure.rule += f" ({said[:500]})"
                text = _ERROR.sub(b"", text)
            with contextlib.suppress(OSError), open(stderr, "wb") as original:
                original.write(text)
