"""A family's `reference.part` is a smaller problem, whose results are a slice of the whole problem's."""

import numpy as np
import pytest
import random_cases

import miopen_py as mi
from miopen_py.checks import data, reference
from miopen_py.family import call_of, parts

pytestmark = pytest.mark.once

WITHOUT_PARTS = (random_cases.recurrent, random_cases.ctc, random_cases.dropout, random_cases.linear)
FAMILIES = [family for family in dict.fromkeys(random_cases.FAMILIES) if family not in WITHOUT_PARTS]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_a_part_holds_the_element_and_has_the_values_of_the_whole(family, monkeypatch):
    monkeypatch.setattr(parts.around, "__defaults__", ((), 6))  # so that small problems are cut too
    random, smaller = np.random.default_rng(0), 0
    for number in range(40):
        case, _ = random_cases.draw_case(number, [family])
        call = call_of(case.op, **case.with_arrays(mi.TensorDescriptor.from_array))
        inputs = data.on_host(call, data.ORDINARY)
        tensors, wholes = reference.written_tensors(call), reference.exact(call, inputs, call.problem)
        for result, (tensor, whole) in enumerate(zip(tensors, wholes, strict=True)):
            if not tensor.size:
                continue
            at = tuple(int(random.choice([0, length - 1, random.integers(length)])) for length in tensor.shape)
            problem, slices = reference.part(call, result, at)
            cut_inputs = [None if array is None else array[cut] for array, cut in zip(inputs, slices, strict=False)]
            cut, is_in_part = slices[call.written[result]], np.zeros(tensor.shape, bool)
            is_in_part[cut] = True

            assert is_in_part[at], (number, at)
            values, expected = (
                reference.exact(call, cut_inputs, problem)[result],
                np.broadcast_to(whole, tensor.shape)[cut],
            )
            np.testing.assert_allclose(
                np.broadcast_to(values, expected.shape), expected, 1e-9, 1e-9, err_msg=f"case {number}"
            )
            smaller += not is_in_part.all()
    assert smaller
