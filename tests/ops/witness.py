"""Runs the witnesses of the rules that are named, each with its rule and without, and prints what happened as JSON.

Each run has a process of its own, since some faults end theirs. The parent must leave the GPU alone, to fork it.
"""

import json
import sys
import warnings

import ml_dtypes  # noqa: F401  (it is slow to import, so each child should not have to)
import numpy as np
from witnesses import WITNESSES

import miopen_py as mi
from miopen_py.checks import reference
from miopen_py.cli import child
from miopen_py.engine import tuning
from miopen_py.family import Case
from miopen_py.family.operation import FAMILIES
from miopen_py.family.rule import miopen_version
from miopen_py.runtime import gpu
from miopen_py.settings import Options

RULES = {rule.id: (family, rule) for family in FAMILIES for rule in family.rules}
# The largest error that is right, as a share of the largest expected value.
TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 3e-3, "bfloat16": 2e-2, "int32": 0}


def inputs_of(witness):
    call, inputs = witness.call, []
    for index, (name, tensor) in enumerate(zip(call.names, call.problem.inputs, strict=True)):
        if tensor:
            normal = np.random.default_rng(index).standard_normal(tensor.shape)
            normal = np.abs(normal) + 0.5 if name in call.problem.positive else normal
            values = witness.data.get(name, normal)
            array = np.ndarray(
                tensor.shape, tensor.dtype.numpy, strides=[s * tensor.dtype.itemsize for s in tensor.strides]
            )
            array[...] = values(normal) if callable(values) else values
        inputs.append(array if tensor else None)
    return inputs


def is_right(result, expected):
    got, want = result.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    return np.allclose(got, want, rtol=0, atol=TOLERANCES[result.dtype.name] * scale, equal_nan=True)


def outcome(job):
    """The kernel that ran and "right" or "wrong"; or "declines"; or "absent", if this MIOpen lacks the fault."""
    id, lifted = job
    (family, rule), witness = RULES[id], WITNESSES[id]
    call, version = witness.call, miopen_version()
    case = Case(call, call.packed_tensors, version, gpu(0).arch, ranked_after=("ConvDirectNaiveConvFwd",))
    if not (rule.holds(case) and witness.versions.include(version)):
        return {"outcome": "absent"}
    backend = "miopen" if lifted and rule.effect != "slow" else "auto"
    if lifted:
        family.module("rules").RULES = [other for other in family.module("rules").RULES if other is not rule]
    if witness.kernel:
        tuning.store(tuning.key(call.problem, gpu(0), Options(backend)), tuning.Entry("miopen", witness.kernel, 1.0))
    inputs = inputs_of(witness)
    expected = reference.compute(call, inputs)
    try:
        plan = mi.plan(call.op.function, **call.keywords(inputs), backend=backend)
    except mi.UnsupportedError as error:
        return {"outcome": "declines", "reason": error.rule}
    results = plan(**call.by_operand(inputs))
    results = [*(results if isinstance(results, tuple) else [results]), *(inputs[index] for index in call.updated)]
    right = all(map(is_right, results, expected))
    return {
        "outcome": "right" if right else "wrong",
        "backend": plan.backend,
        "kernel": plan.kernel,
        "reason": plan.reason,
    }


if __name__ == "__main__":
    warnings.filterwarnings("error", "miopen_py")
    for id in sys.argv[1:]:
        found = [next(child.each(outcome, [(id, lifted)])) for lifted in (False, True)]
        print(
            json.dumps([{"outcome": "crash", "reason": f.cause} if isinstance(f, child.Failure) else f for f in found])
        )
