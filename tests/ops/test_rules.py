"""Each of MIOpen's faults is real, and its rule keeps it from the result. witness.py does the running."""

import functools
import json
import os
import tempfile

import pytest
from support import ROOT, python
from witnesses import WITNESSES

from miopen_py.family import tensor_rules
from miopen_py.family.operation import FAMILIES
from miopen_py.family.rule import miopen_version

pytestmark = pytest.mark.once

RULES = [*tensor_rules.RULES, *(rule for family in FAMILIES for rule in family.rules)]
WITNESSED = [rule for rule in RULES if rule.id in WITNESSES]


def machine(rule):
    witness = WITNESSES[rule.id]
    return witness.arch, *witness.variables.items()


@functools.cache
def outcomes(arch, *variables):
    """For each rule whose witness needs this machine: what happened with the rule, and with it lifted."""
    ids = [rule.id for rule in WITNESSED if machine(rule) == (arch, *variables)]
    with tempfile.TemporaryDirectory() as folder:
        places = {"MIOPEN_USER_DB_PATH": folder, "MIOPEN_PY_TUNING_FILE": os.path.join(folder, "tuning.jsonl")}
        places["MIOPEN_PY_CROSS_CHECK"] = "0"  # the rule alone must do
        done = python(ROOT / "tests/ops/witness.py", *ids, env={"VGPU_ARCH": arch, **dict(variables), **places})
    return dict(zip(ids, map(json.loads, done.stdout.splitlines()), strict=True))


def test_ids_are_distinct():
    assert len({rule.id for rule in RULES}) == len(RULES)


def test_each_witness_names_a_rule():
    assert WITNESSES.keys() <= {rule.id for rule in RULES}


@pytest.mark.vgpu
@pytest.mark.parametrize("rule", WITNESSED, ids=lambda rule: rule.id)
def test_the_witness_is_right_with_its_rule_and_shows_the_fault_without(rule):
    if not WITNESSES[rule.id].versions.include(miopen_version()):
        pytest.skip("this release of MIOpen does not show it")
    kept, lifted = outcomes(*machine(rule))[rule.id]
    if kept["outcome"] == "absent":
        pytest.skip("this release of MIOpen does not show it")
    assert kept["outcome"] == "right", kept
    if rule.effect == "slow" and not rule.kernels:
        assert (kept["backend"], lifted["backend"]) == ("hip", "miopen"), (kept, lifted)
    elif rule.effect == "slow":
        assert rule.names(lifted["kernel"]) and not rule.names(kept["kernel"]), (kept, lifted)
    else:
        assert lifted["outcome"] == {"inexact": "wrong"}.get(rule.effect, rule.effect), lifted
    if rule.effect == "crash":
        assert "the process crashed" in lifted["reason"]
    if rule.remedy == "correct":
        assert kept["kernel"] == lifted["kernel"]  # so MIOpen did run


def test_a_rule_for_a_solver_holds_for_its_channels_last_form():
    (rule,) = (rule for rule in RULES if rule.id == "conv-winograd-fury-sum")
    assert rule.names("TransposedConvWinoFuryRxS<2-3>") and not rule.names("TransposedConvBinWinogradRxS")
