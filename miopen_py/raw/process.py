"""What is mapped into this process."""

import os

from .. import system


def mapped(name: str) -> list[str]:
    """The path of each copy of a library, such as "amdhip64", in this process."""
    return [path for path in system.loaded_files() if system.is_library(os.path.basename(path), name)]


def could_be_object(address: int) -> bool:
    """Whether a C library could keep an object here. That catches most garbage, but no well-chosen forgery."""
    return address % 8 == 0 and system.accessible(address, address + 8)
