"""Runs PyTorch code with the drop-in and without, for the tests to compare."""

import pytest
import support
import torch
from torch.utils._pytree import tree_leaves

import miopen_py as mi
import miopen_py.torch as mt
from miopen_py.torch.dropin.tally import PYTORCH

DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])


def tensor(shape, device="cpu", dtype=torch.float64, layout="contiguous", seed=0, grad=True):
    return torch.from_numpy(support.seeded(shape, "float64", layout, seed)).to(device, dtype).requires_grad_(grad)


def tensors_in(results):
    return [leaf for leaf in tree_leaves(results) if isinstance(leaf, torch.Tensor) and leaf.is_floating_point()]


def with_gradients(results, leaves, **keywords):
    """The results, and then the leaves' gradients for seeded gradients of those."""
    results = tensors_in(results)
    ys = [y for y in results if y.requires_grad]
    dys = [tensor(y.shape, y.device, y.dtype, seed=9, grad=False) for y in ys]
    return [*results, *torch.autograd.grad(ys, leaves, dys, materialize_grads=True, **keywords)]


def ran(drop_in):
    """The backends of ours that ran each op."""
    found = {}
    for row in drop_in._counts():
        if row.backend != PYTORCH:
            found.setdefault(row.op, set()).add(row.backend)
    return found


def left(drop_in):
    """The reason why each op was left to PyTorch."""
    return {row.op: row.reason for row in drop_in._counts() if row.backend == PYTORCH}


def without_tf32():
    cudnn = torch.backends.cudnn
    return cudnn.flags(enabled=cudnn.enabled, deterministic=cudnn.deterministic, allow_tf32=False)


def compare(program, device, backend=None, ops="all", tolerance=None, same_strides=0):
    """Assert that `program()` gives the same tensors with the drop-in, which is returned, as without.

    `same_strides` is how many of the first must also have the same strides.
    """
    torch.manual_seed(0)
    with mi.options(backend=backend), mt.enable(ops=ops, devices=[device]) as drop_in:
        results = tensors_in(program())
    torch.manual_seed(0)
    with without_tf32():
        expected = tensors_in(program())
    assert results
    for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        assert (result.shape, result.dtype, result.device) == (wanted.shape, wanted.dtype, wanted.device)
        assert index >= same_strides or result.stride() == wanted.stride() or not result.numel()
        scale = max(1.0, float(wanted.detach().nan_to_num(0, 0, 0).abs().max()) if wanted.numel() else 0)
        support.assert_close(result, wanted, tolerance or 20 * support.TOLERANCES[mi.as_dtype(result.dtype)], scale)
    return drop_in
