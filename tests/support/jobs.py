"""Work for `child.each`, which a spawned child can import. A job is the name of one of these functions."""

import itertools
import os
import time

import miopen_py as mi


def work(job):
    return globals()[job]()


def process_id():
    return os.getpid()


def crash():
    return mi.raw.ffi.cast("int *", 8)[0]


def leave():
    os._exit(7)


def refuse():
    raise mi.ShapeError("a wrong shape")


def talk():
    os.write(1, b"a library's chatter\n")


def wait():
    os.write(2, b"waiting\n")
    time.sleep(600)


def spin():
    """It keeps the GIL, and never looks for signals."""
    os.write(2, b"waiting\n")
    sum(itertools.repeat(0, 10**11))
