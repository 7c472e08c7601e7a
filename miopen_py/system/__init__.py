"""All that differs between operating systems. `posix` serves Linux and macOS; `windows` has the same names."""

from .posix import *  # noqa: F403
