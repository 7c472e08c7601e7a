"""Prints docs/faults.md from the families' rules: python docs/faults.py"""

import re

import miopen_py  # noqa: F401  (this registers the families)
from miopen_py.family import tensor_rules
from miopen_py.family.operation import FAMILIES
from miopen_py.raw.binding import dotted

HEADER = """\
# MIOpen's known faults

The ops work around all of these; they matter to code that calls MIOpen itself. [faults.py](faults.py) writes this page
from the same records that steer the ops and give `mi.explain` its findings.

| column | word | meaning |
|---|---|---|
| effect | wrong | The result is wrong, and the status is success |
| | inexact | The result is less accurate than PyTorch's. `backend="miopen"` still runs it. |
| | crash | The process ends, or memory is overrun |
| | declines | MIOpen returns a bad status, or cannot be told the problem |
| | slow | `backend="miopen"` still runs it, and tuning may choose it |
| remedy | avoid | Another kernel runs |
| | correct | MIOpen runs, and the ops mend its arguments or its result |
| | restate | The ops describe or copy the tensors so that it cannot arise |
| evidence | ran | A test lifts the rule, and sees the fault on the virtual GPU |
| | read | It is known from MIOpen's source or a public report |"""


def versions(rule):
    since, before = rule.versions
    limits = [f"from {dotted(since)}" if since else "", f"before {dotted(before)}" if before else ""]
    return ", ".join(filter(None, limits)) or "any"


def section(title, rules):
    lines = [f"\n## {title}\n", "| fault | versions | effect | remedy | evidence |", "|---|---|---|---|---|"]
    for rule in rules:
        message = re.sub(r"2\*\*(\d+)", r"2^\1", rule.message).replace("*", r"\*")
        cells = [message[0].upper() + message[1:], versions(rule), rule.effect, rule.remedy, rule.evidence]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(HEADER, section("Any op", tensor_rules.RULES), sep="\n")
    for family in FAMILIES:
        title = "CTC" if family.name == "ctc" else family.name.replace("_", " ").capitalize()
        print(section(title, family.module("rules").RULES))
