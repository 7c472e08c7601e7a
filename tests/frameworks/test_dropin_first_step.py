"""A model's first step under the drop-in, with an empty cache of kernels."""

import pytest
import torch
from dropins import compare, ran, tensor, with_gradients
from support import python

from miopen_py.runtime import kernels

PROGRAM = """
    import hashlib, pathlib, sys, threading, torch, miopen_py as mi, miopen_py.torch as mt
    from torch import nn

    def compiled():
        for thread in threading.enumerate():
            if thread.name == "miopen_py compiler":
                thread.join()
        return len(list(pathlib.Path(sys.argv[1]).glob("kernels/*")))

    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv1d(4, 4, 3), nn.GroupNorm(2, 4), nn.ConvTranspose1d(4, 4, 2, stride=2, bias=False))
    with mt.enable(devices=["cpu"]) as drop_in, mi.options(backend="hip"):
        before, y = compiled(), model(torch.randn(2, 4, 18))
        after_forward = compiled()
        y.backward(torch.randn_like(y))
    assert "ran 8 of 8" in drop_in.report(), drop_in.report()
    bits = b"".join(parameter.grad.numpy().tobytes() for parameter in model.parameters())
    print(after_forward - before, compiled() - after_forward, hashlib.sha256(bits).hexdigest())
"""


@pytest.mark.vgpu
@pytest.mark.once
def test_the_gradients_kernels_are_compiled_in_the_forward_pass_and_a_second_process_compiles_nothing(tmp_path):
    first, second = (python(tmp_path, code=PROGRAM, env={"MIOPEN_PY_CACHE_DIR": tmp_path}) for _ in range(2))
    in_forward, in_backward, bits = first.stdout.split()
    assert int(in_forward) > 3 and in_backward == "0"
    assert second.stdout.split() == ["0", "0", bits]
    assert "compiling" not in first.stderr


@pytest.mark.gpu
def test_a_second_derivative_runs_while_the_process_waits_for_the_compiler(cold, monkeypatch):
    def program():
        x = tensor((3, 11), "cpu")
        _, dx = with_gradients(torch.softmax(x, -1), [x], create_graph=True)
        return with_gradients([dx * dx], [x])

    monkeypatch.setattr(kernels.waiting, "is_under_way", lambda: True)
    assert "softmax" in ran(compare(program, "cpu", "hip", tolerance=1e-9))
