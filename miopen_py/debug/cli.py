"""The `miopen-py` command."""

import argparse
import io
import json
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .. import settings, system
from ..errors import Error
from ..family.text import printable
from ..version import __version__
from . import check, child, doctor, logs, verbs
from .report import findings_text
from .tally import Tally
from .text import counted, plain_warning

EXAMPLES = {
    "doctor": ["doctor", "doctor --check > report.txt"],
    "explain": [
        "explain convbfp16 -n 8 -c 64 -H 56 -W 56 -k 128 -y 3 -x 3 -p 1 -q 1 -F 1",
        "explain --file train.log.gz     # made with MIOPEN_ENABLE_LOGGING_CMD=1",
        "explain --json --file - < train.log",
    ],
    "run": ["run --verify softmaxbfp16 -n 64 -c 1000 -H 1 -W 1 -F 1", "run --backend all --verify --file train.log"],
    "tune": ["tune --file train.log"],
}
PURPOSES = {
    "doctor": "show the libraries, devices and folders that were found",
    "explain": "describe the problems of a command or a log; needs no GPU",
    "run": "time those problems on seeded data, and check them",
    "tune": "time every kernel for those problems, and save the winners in the tuning file",
}
INTERRUPTED, BROKEN_PIPE = 130, 141  # the exit statuses that a shell gives for those signals
STATUSES = "exit status: 0 if all went well, 1 if a line, a problem or a check failed, 2 for wrong usage"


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
        if verb == "doctor":
            sub.add_argument("--check", action="store_true", help="check every op on this GPU against the reference")
            continue
        sub.add_argument("command", nargs="*", help="one MIOpenDriver command, with or without the program's name")
        sub.add_argument("--file", metavar="LOG", help="a log or a list of commands, perhaps gzipped; - is stdin")
        sub.add_argument("--json", action="store_true", help="print one JSON object a line")
        backends = {"explain": settings.BACKENDS, "run": (*settings.BACKENDS, "all"), "tune": settings.BACKENDS[:3]}
        every = "; all is every kernel of every backend, side by side" if verb == "run" else ""
        sub.add_argument(
            "--backend", type=str.lower, choices=backends[verb], help=f"auto unless {settings.VARIABLE} is set{every}"
        )
        if verb == "run":
            sub.add_argument("--verify", action="store_true", help="compare each result with the reference")
    return parser


def _separated(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our arguments, and the driver's. Ours may stand anywhere; the driver's own --verify takes a number."""
    ours, theirs, rest = list(arguments[:1]), list[str](), list(arguments[1:])
    while rest:
        word = rest.pop(0)
        if word in ("--file", "--backend"):
            ours += [word, *rest[:1]]
            del rest[:1]
        elif word == "--verify" and theirs and rest[:1] in (["0"], ["1"]):
            theirs += [word, rest.pop(0)]
        elif word in ("--json", "--verify", "--help", "-h") or word.startswith(("--file=", "--backend=")):
            ours.append(word)
        elif word == "-" and not theirs:
            ours.append("--file=-")
        elif word != "--":
            (theirs if theirs or not word.startswith("--") else ours).append(word)
    return ours, theirs


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    ours, command = _separated(sys.argv[1:] if arguments is None else arguments)
    given = parser.parse_args(ours)
    if given.verb == "doctor" and command:
        parser.error("doctor takes no command")
    if given.verb != "doctor" and bool(command) == (given.file is not None):
        parser.error(f"{given.verb} takes either one MIOpenDriver command or --file LOG")
    if len(command) == 1 and os.path.isfile(command[0]):
        parser.error(f"{printable(command[0])} is a file: pass it as --file LOG")
    warnings.formatwarning = plain_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = int(not (_doctor(given.check) if given.verb == "doctor" else _on_problems(given, command)))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except (Error, OSError) as error:
        if system.is_broken_pipe(error):  # as under `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            return BROKEN_PIPE
        print(f"miopen-py: {error}", file=sys.stderr)
        return 2


def _diagnose(job: None) -> doctor.Diagnosis:
    return doctor.diagnose()


def _doctor(checking: bool) -> bool:
    (found,) = child.each(_diagnose, [None])
    if isinstance(found, child.Failure):
        print(f"Loading the GPU's libraries failed: {found.cause}")
        return False
    print(found.text, flush=True)
    if not checking:
        return found.healthy
    if not found.backends:
        print("\nNothing was checked, since no GPU was found.")
        return False
    text, right = check.check(list(check.cases()), found.backends)
    print(f"\n{text}")
    return right and found.healthy


def _on_problems(given: argparse.Namespace, command: list[str]) -> bool:
    def refuse(line: int, cause: str) -> None:
        if given.json:
            sys.stdout.write(f'{{"line": {line}, "error": {json.dumps(cause)}}}\n')  # there can be millions
        else:
            sys.stderr.write(f"line {line}: {cause}\n")

    backend, tally = given.backend or str(settings.Options().resolved().backend), Tally(refuse)
    if command:
        text = " ".join(command)
        tally.read(io.BufferedReader(io.BytesIO(text.encode(errors="replace"))))
        if not tally.entries and not tally.refused:
            tally.add(1, logs.Written(text.rpartition(logs.PROGRAM)[2], False))
    else:
        with open(0 if given.file == "-" else given.file, "rb", closefd=given.file != "-") as stream:
            tally.read(stream)
    if tally.messages:
        print(findings_text(verbs.located(tally.messages)), file=sys.stderr if given.json else sys.stdout)
    if not tally.entries:
        if not tally.refused:
            print(
                "no MIOpenDriver command was found; MIOPEN_ENABLE_LOGGING_CMD=1 makes MIOpen log them", file=sys.stderr
            )
        return bool(tally.messages) and not tally.refused
    if given.verb == "explain":
        well = verbs.explain(tally.entries, backend, given.json)
    elif given.verb == "run":
        well = verbs.run(tally.entries, backend, given.verify, given.json)
    else:
        well = verbs.tune(tally.entries, backend, given.json)
    if tally.refused and not given.json:
        print(f"{counted(tally.refused, 'line')} could not be read")
    return well and not tally.refused
