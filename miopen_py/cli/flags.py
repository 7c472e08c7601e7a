"""The verbs and flags of `miopen-py`, and its help."""

import argparse
import contextlib
import os
from collections.abc import Sequence
from typing import Any

from .. import settings
from ..dtypes import BY_MIOPEN_CODE, DType, to_miopen_dtype
from ..errors import DTypeError
from ..family.text import printable, quoted
from ..logs import cleaning
from ..version import __version__
from . import print_diff, print_report

EXAMPLES = {
    "doctor": ["doctor", "doctor --check > report.txt"],
    "explain": [
        "explain --file train.log.gz --top 3",
        "explain convbfp16 -n 8 -c 64 -H 56 -W 56 -k 128 -y 3 -x 3 -p 1 -q 1 -F 1",
        "explain 64-56-56-3x3-128-56-56-8-1x1-1x1-1x1-0-NCHW-BF16-F",
        "explain --json --file - < train.log",
        "explain --expect-dtype bfloat16 --dump nan_x.bin --file app.log",
    ],
    "diff": ["diff before.log after.log", "diff --json old.ufdb.txt new.ufdb.txt"],
    "run": [
        "run --verify softmaxbfp16 -n 64 -c 1000 -H 1 -W 1 -F 1",
        "run --backend all --verify --timeout 60 --top 10 --file train.log",
    ],
    "tune": ["tune --file train.log"],
}
PURPOSES = {
    "doctor": "show the libraries, devices and folders that were found, and check MIOpen's settings",
    "explain": "name the causes of a log's errors, and describe its problems; needs no GPU",
    "diff": "show the problems whose solver or time differs between two logs; needs no GPU",
    "run": "time a log's problems on seeded data, and check them",
    "tune": "time every kernel for a log's problems, and save the winners in the tuning file",
}
WITH_VALUES = ("--file", "--backend", "--top", "--timeout", "--expect-dtype", "--dump")
MAX_TIMEOUT = 1_000_000
STATUSES = "exit status: 0 if all went well, 1 if a line, a problem or a check failed, 2 for wrong usage"


def parse(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Our flags, and the words of the MIOpenDriver command if there is one. Exits if the usage is wrong."""
    parser = _parser()
    ours, command = _separated([_retyped(word) for word in arguments])
    given = parser.parse_args(ours)
    if given.verb == "doctor" and command:
        parser.error("doctor takes no command")
    if given.verb == "explain" and given.dump and given.file and command:
        parser.error("--dump takes one file: repeat the flag, or give the prefix that the files share")
    if "file" in given and bool(command) == bool(given.file):
        parser.error(f"{given.verb} takes either one MIOpenDriver command or --file LOG")
    if len(command) == 1 and os.path.isfile(command[0]):
        parser.error(f"{printable(command[0])} is a file: pass it as --file LOG")
    return given, command


def _parser() -> argparse.ArgumentParser:
    def page(examples: list[str]) -> dict[str, Any]:
        epilog = "\n  miopen-py ".join(["examples:", *examples]) + f"\n\n{STATUSES}"
        return {"epilog": epilog, "formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}

    firsts = [examples[0] for examples in EXAMPLES.values()]
    parser = argparse.ArgumentParser(
        "miopen-py", description="Explain, replay and check MIOpen problems.", **page(firsts)
    )
    parser.add_argument("--version", action="version", version=f"miopen-py {__version__}")
    choices = parser.add_subparsers(dest="verb", required=True)
    for verb, purpose in PURPOSES.items():
        sub = choices.add_parser(
            verb, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.", **page(EXAMPLES[verb])
        )
        _add_arguments(verb, sub)
    return parser


def _add_arguments(verb: str, parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    if verb == "doctor":
        parser.add_argument("--check", action="store_true", help="check every op on this GPU against the reference")
        return
    default = {"explain": print_report.DEFAULT_TOP, "diff": print_diff.DEFAULT_TOP}.get(verb)
    unless = f"; without --json, the default is {default}" if default else ""
    parser.add_argument("--top", metavar="N", type=_count, help=f"only the N problems that cost most{unless}")
    if verb == "diff":
        parser.add_argument("first", metavar="A", help="a log or a find database")
        parser.add_argument("second", metavar="B", help="another")
        return
    parser.add_argument("command", nargs="*", help="one MIOpenDriver command, or one key of a find database")
    parser.add_argument(
        "--file",
        metavar="LOG",
        action="append",
        help="a log, a find database or saved inputs; - is stdin. It may be given several times",
    )
    backends = {"explain": settings.BACKENDS, "run": (*settings.BACKENDS, "all"), "tune": settings.BACKENDS[:3]}
    every = "; all is every kernel of every backend, side by side" if verb == "run" else ""
    parser.add_argument(
        "--backend", type=str.lower, choices=backends[verb], help=f"auto unless {settings.VARIABLE} is set{every}"
    )
    if verb == "explain":
        parser.add_argument(
            "--expect-dtype",
            metavar="DTYPE",
            type=_dtype,
            help="your data's dtype; report tensors described as another",
        )
        parser.add_argument(
            "--dump",
            metavar="FILE",
            action="append",
            default=[],
            help="a tensor's raw bytes, or the value of MIOPEN_DUMP_TENSOR_PATH; test them against their descriptor. "
            "It may be given several times",
        )
    else:
        parser.add_argument("--timeout", metavar="S", type=_seconds, help="stop a problem after so many seconds")
    if verb == "run":
        parser.add_argument("--verify", action="store_true", help="compare each result with the reference")


def _count(text: str) -> int:
    if not (text.isascii() and text.isdecimal()):
        raise argparse.ArgumentTypeError(f"it must be 0 or more, not {quoted(text)}")
    return int(text)


def _dtype(text: str) -> DType:
    try:
        return BY_MIOPEN_CODE[to_miopen_dtype(cleaning.plain(text))]
    except DTypeError as error:
        raise argparse.ArgumentTypeError(f"{error.rule}. {error.hint}") from None


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= MAX_TIMEOUT:
            return float(text)
    raise argparse.ArgumentTypeError(f"it must be above 0 and at most {MAX_TIMEOUT:,} seconds, not {quoted(text)}")


def _retyped(word: str) -> str:
    """A flag may have been pasted with a long dash. Its value, and a file's name, stay as they are."""
    name, equals, value = word.partition("=")
    flag = cleaning.plain(name)
    return flag + equals + value if flag.startswith("-") and not os.path.exists(word) else word


def _separated(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Our arguments, and the driver's. Ours may stand anywhere; the driver's own --verify takes a number."""
    if arguments[:1] == ["diff"]:
        return list(arguments), []
    ours, theirs, rest = list(arguments[:1]), list[str](), list(arguments[1:])
    while rest:
        word = rest.pop(0)
        if word in WITH_VALUES:
            ours += [word, *rest[:1]]
            del rest[:1]
        elif word == "--verify" and theirs and rest[:1] in (["0"], ["1"]):
            theirs += [word, rest.pop(0)]
        elif word in ("--json", "--verify", "--help", "-h") or word.partition("=")[0] in WITH_VALUES:
            ours.append(word)
        elif word == "-" and not theirs:
            ours.append("--file=-")
        elif word != "--":
            (theirs if theirs or not word.startswith("--") else ours).append(word)
    return ours, theirs
