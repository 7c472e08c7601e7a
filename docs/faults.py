"""Prints docs/faults.md from the families' rules: python docs/faults.py"""

import re
from collections import Counter
from pathlib import Path
from runpy import run_path
from typing import get_args

import miopen_py  # noqa: F401  (this registers the families)
from miopen_py.family import tensor_rules
from miopen_py.family.operation import FAMILIES
from miopen_py.family.rule import Effect, Versions
from miopen_py.raw.binding import dotted

# MIOpen's releases, and the ROCm that ships each.
RELEASES = {
    (3, 0, 0): "6.0",
    (3, 1, 0): "6.1",
    (3, 2, 0): "6.2",
    (3, 3, 0): "6.3",
    (3, 4, 0): "6.4",
    (3, 5, 0): "7.0",
    (3, 5, 1): "7.1 to 7.12",
    (3, 6, 0): "7.13",
}
TITLES = {
    "conv": "Convolution",
    "ctc": "CTC loss",
    "elementwise": "Elementwise arithmetic",
    "lrn": "Local response norm",
    "norm": "Other norms",
    "pool": "Pooling",
    "reduce": "Reduction",
}
WITNESSES = run_path(str(Path(__file__).parents[1] / "tests/ops/witnesses.py"))["WITNESSES"]

HEADER = """\
# MIOpen's known faults

With `backend="auto"`, our ops avoid or correct all of these faults. They matter if your code calls MIOpen itself.
Each fault is a [rule](glossary.md) in the code. The ops and `mi.explain` use those rules, and [faults.py](faults.py)
writes this page from them. For an error message in a log, see [Known failures](failures.md).

| column | word | meaning |
|---|---|---|
| effect | wrong | The result is wrong, and the status is success. |
| | inexact | For some data, the result is less accurate than PyTorch's. `backend="miopen"` still runs it. |
| | crash | The process ends, or memory is overrun. |
| | declines | MIOpen returns a bad status, or its API cannot describe the problem. |
| | slow | The result is right, but slow to get. `backend="miopen"` still runs it, and tuning may choose it. |
| remedy | avoid | Another kernel runs. |
| | correct | MIOpen runs, and the ops correct its arguments or its result. |
| | restate | The ops describe or copy the tensors so that the fault cannot happen. |
| evidence | ran | A test turns the rule off, and sees the fault on the virtual GPU. |
| | read | It is known from MIOpen's source or from a public report. |

## By release

The first rows count the faults of each release. The other rows are the faults that only some releases have. Only
MIOpen 3.4.0 and 3.5.1 have been run. We assume that the other releases have a fault, unless we know that they do not.
"""


def row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def sentence(rule):
    message = re.sub(r"2\*\*(\d+)", r"2^\1", rule.message).replace("*", r"\*")
    return message if message.startswith("rocBLAS") else message[0].upper() + message[1:]


def by_release(rules):
    lines = [row("MIOpen", *map(dotted, RELEASES)), "|---" * (len(RELEASES) + 1) + "|", row("ROCm", *RELEASES.values())]
    counts = [Counter(rule.effect for rule in rules if rule.versions.include(release)) for release in RELEASES]
    lines += [row(f"**{effect}**", *(count[effect] for count in counts)) for effect in get_args(Effect)]
    for rule in rules:
        if rule.versions != Versions():
            lines.append(row(sentence(rule), *("yes" if rule.versions.include(r) else "" for r in RELEASES)))
    return "\n".join(lines)


def releases(rule):
    since, before = rule.versions
    limits = [f"from {dotted(since)}" if since else "", f"before {dotted(before)}" if before else ""]
    return ", ".join(filter(None, limits)) or "all"


def evidence(rule):
    return "ran" if rule.id in WITNESSES else "read"


def section(title, rules):
    lines = [f"\n## {title}\n", row("fault", "releases", "effect", "remedy", "evidence"), "|---" * 5 + "|"]
    lines += [row(sentence(rule), releases(rule), rule.effect, rule.remedy, evidence(rule)) for rule in rules]
    return "\n".join(lines)


if __name__ == "__main__":
    sections = {"Any op": tensor_rules.RULES}
    for family in FAMILIES:
        if family.rules:
            sections[TITLES.get(family.name, family.name.replace("_", " ").capitalize())] = family.rules
    print(HEADER, by_release([rule for rules in sections.values() for rule in rules]), sep="\n")
    print(*(section(title, rules) for title, rules in sections.items()), sep="\n")
