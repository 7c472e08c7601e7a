"""Does a list of jobs in a child process, so that a crash in native code costs one job.

The child is a fork, which keeps whatever loader and libraries this process was started with. A GPU driver does not
survive a fork, so the parent must never touch the GPU.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple, TypeVar

from ..errors import Error

Job = TypeVar("Job")
Result = TypeVar("Result")


class Failure(NamedTuple):
    cause: str


def each(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result | Failure]:
    """`work(job)` for each job, in order. After a failure a new child takes over, since a GPU's faults are sticky."""
    context, done = multiprocessing.get_context("fork"), 0
    while done < len(jobs):
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(work, jobs[done:], reader, writer))
        child.start()
        writer.close()
        try:
            result = None
            while done < len(jobs) and not isinstance(result, Failure):
                try:
                    result = reader.recv()
                except EOFError:
                    child.join()
                    result = Failure(_death(child.exitcode or 0))
                done += 1
                yield result
            child.join()
        finally:
            child.kill()
            child.join()
            reader.close()


def _serve(work: Callable[[Job], object], jobs: Sequence[Job], reader: Connection, writer: Connection) -> None:
    reader.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends us
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.dup2(2, 1)  # what libraries print must stay out of the report
    for job in jobs:
        try:
            writer.send(work(job))
        except Error as error:
            return writer.send(Failure(str(error)))
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
            return writer.send(Failure(f"{type(error).__name__}: {error}"))


def _death(status: int) -> str:
    if status >= 0:
        return f"the process crashed: it exited with status {status}"
    hint = "; the system does that when memory runs out" if status == -signal.SIGKILL else ""
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return f"the process crashed with {name} ({signal.strsignal(-status)}){hint}"
