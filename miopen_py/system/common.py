"""The types in which both systems answer."""

from typing import NamedTuple


class StreamSymbols(NamedTuple):
    """The names under which a C++ library exports `std::cerr`, and those members of its classes that we use."""

    cerr: str
    rdbuf: str  # of std::ios; the rest are of std::streambuf
    constructor: str
    sputn: str
    pubsync: str
    xsputn: str
    overflow: str
