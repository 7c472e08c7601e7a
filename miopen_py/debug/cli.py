"""The `miopen-py` command."""

import argparse
from collections.abc import Sequence

from . import child, doctor


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="miopen-py")
    parser.add_subparsers(required=True, dest="verb").add_parser("doctor", help="show what this machine has")
    parser.parse_args(arguments)
    (found,) = child.each(lambda _: doctor.diagnose(), [None])
    print(found[0])
    return int(isinstance(found, child.Failure) or not found.healthy)
