"""Reads MIOpenDriver's command line by the families' grammars. Nothing here is ever given to a shell."""

import functools

from ..family.driver import Command, CommandError, Flag, Grammar, unexpanded
from ..family.operation import FAMILIES
from ..family.text import quoted

# MIOpenDriver's other commands. A family that reads one takes it over.
OTHER_COMMANDS = ("lrn", "gemm", "dropout", "tensorop", "addlayernorm", "reduceextreme", "reducecalc")


def grammars() -> list[Grammar]:
    return _grammars(len(FAMILIES))


@functools.cache
def _grammars(families: int) -> list[Grammar]:
    return [grammar for family in FAMILIES if family.has("driver") for grammar in family.module("driver").GRAMMARS]


def parse(words: list[str]) -> Command:
    """Read the words after the program's name."""
    name, *rest = words or [""]
    grammar = next((grammar for grammar in grammars() if name in grammar.dtypes), None)
    if grammar is None:
        raise CommandError(_unknown_name(name))
    known, flags = grammar.spellings, []
    for spelling, text in zip(rest[::2], rest[1::2], strict=False):
        flag = known.get(spelling)
        if flag is None or text in known:
            raise CommandError(_bad_flag(name, spelling, flag))
        if not flag.idle:
            flags.append((spelling, text))
        elif not text.isdecimal() and (cause := unexpanded(text)):  # it may stand for more flags
            raise CommandError(f"{flag.shown}: {cause}")
    if len(rest) % 2:
        raise CommandError(_bad_flag(name, rest[-1], known.get(rest[-1])))
    return Command(grammar, name, tuple(flags))


def _unknown_name(name: str) -> str:
    for grammar in grammars():
        if name in grammar.refused_names:
            return grammar.refused_names[name]
    covered = f"miopen_py covers {', '.join(grammar.name for grammar in grammars())}"
    if name.startswith(OTHER_COMMANDS):
        return f"the op {quoted(name)} is not supported: {covered}"
    return unexpanded(name) or f"{quoted(name)} is not a command that we know: {covered}, with fp16 or bfp16 added"


def _bad_flag(name: str, word: str, flag: Flag | None) -> str:
    if flag:
        return f"{flag.shown} has no value"
    if not word.startswith("-"):
        return unexpanded(word) or f"expected a flag, not {quoted(word)}; each flag takes exactly one value"
    if "=" in word:
        return f"unknown flag {quoted(word)}: MIOpenDriver takes a space, not =, before a value"
    return f"unknown flag {quoted(word)} for {name}"
