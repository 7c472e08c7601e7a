"""Reads MIOpenDriver's command line by the families' grammars. Nothing here is ever given to a shell."""

import functools
import re

from ..family.driver import Command, CommandError, Flag, Grammar, NoOpError, unexpanded
from ..family.operation import FAMILIES
from ..family.text import quoted

# MIOpenDriver's other commands. A family that reads one takes it over.
OTHER_COMMANDS = """adam adamw addlayernorm ampadam ampadamw cat gemm getitem glu kthvalue multimarginloss prelu
    reducecalc reducecalculation reduceextreme rope softmarginloss sum transformersadamw
    transformersampadamw""".split()  # noqa: SIM905
DTYPE_SUFFIX = r"(?:b?fp?\d+|int\d*)*"


@functools.cache
def grammars() -> list[Grammar]:
    return [grammar for family in FAMILIES if family.has("driver") for grammar in family.module("driver").GRAMMARS]


@functools.cache
def by_name() -> dict[str, Grammar]:
    return {name: grammar for grammar in grammars() for name in grammar.dtypes}


def name_pattern() -> str:
    """A regular expression for the name of any command of MIOpenDriver's."""
    ours = [name for grammar in grammars() for name in (grammar.name, *grammar.other_names)]
    return f"(?:{'|'.join([*ours, *OTHER_COMMANDS])}){DTYPE_SUFFIX}"


def parse(words: list[str]) -> Command:
    """Read the words after the program's name."""
    name, *rest = words if words and words[0] in by_name() else _with_name(words) or [""]
    grammar = by_name().get(name)
    if grammar is None:
        raise _unknown_name(name)
    known, idle, spellings, texts = grammar.spellings.keys(), grammar.idle_spellings, rest[::2], rest[1::2]
    pairs = list(zip(spellings, texts, strict=False))
    if len(rest) % 2 or not known >= set(spellings) or not known.isdisjoint(texts):
        spelling = next((word for word, text in pairs if word not in known or text in known), rest[-1])
        raise CommandError(_bad_flag(name, spelling, grammar.spellings.get(spelling)))
    for spelling, text in pairs:
        if spelling in idle and not text.isdecimal() and (cause := unexpanded(text)):  # it may stand for more flags
            raise CommandError(f"{grammar.spellings[spelling].shown}: {cause}")
    return Command(grammar, name, tuple([pair for pair in pairs if pair[0] not in idle]))


def _with_name(words: list[str]) -> list[str]:
    """MIOpen logs some commands with no name, or with the dtype's suffix alone."""
    for grammar in grammars():
        if grammar.first_flag and grammar.first_flag in words[:2]:
            if words[0] == grammar.first_flag:
                return [grammar.name, *words]
            if grammar.name + words[0] in grammar.dtypes:
                return [grammar.name + words[0], *words[1:]]
    return words


def _unknown_name(name: str) -> CommandError:
    for grammar in grammars():
        if name in grammar.refused_names:
            return CommandError(grammar.refused_names[name])
    if re.fullmatch(name_pattern(), name):
        return NoOpError(f"miopen_py has no op for the command {quoted(name)}")
    covered = f"miopen_py covers {', '.join(grammar.name for grammar in grammars())}, with fp16 or bfp16 added"
    return CommandError(unexpanded(name) or f"{quoted(name)} is not a command that we know: {covered}")


def _bad_flag(name: str, word: str, flag: Flag | None) -> str:
    if flag:
        return f"{flag.shown} has no value"
    if not word.startswith("-"):
        return unexpanded(word) or f"expected a flag, not {quoted(word)}; each flag takes exactly one value"
    if "=" in word:
        return f"unknown flag {quoted(word)}: MIOpenDriver takes a space, not =, before a value"
    return f"unknown flag {quoted(word)} for {name}"
