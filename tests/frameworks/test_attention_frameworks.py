"""Attention's gradients in each framework, and the drop-in's share of scaled_dot_product_attention."""

import numpy as np
import pytest
import support
import torch
import torch.nn.functional as F
from dropins import DEVICES, compare, left, ran, tensor, with_gradients
from torch.nn.attention import SDPBackend, sdpa_kernel

import miopen_py as mi
import miopen_py.torch as mt

pytestmark = pytest.mark.once

Q, K = (2, 4, 5, 8), (2, 2, 7, 8)


def in_torch(function, arrays):
    tensors = [torch.tensor(array, requires_grad=array.dtype != bool) for array in arrays]
    return torch.autograd.grad((function(*tensors) ** 2).sum(), [t for t in tensors if t.requires_grad])


def in_jax(function, arrays):
    jax = support.imported("jax")
    floats = tuple(index for index, array in enumerate(arrays) if array.dtype != bool)
    return jax.grad(lambda *given: (function(*given) ** 2).sum(), floats)(*map(jax.numpy.asarray, arrays))


def in_paddle(function, arrays):
    paddle = support.imported("paddle")
    tensors = [paddle.to_tensor(array, stop_gradient=array.dtype == bool) for array in arrays]
    return paddle.grad((function(*tensors) ** 2).sum(), [t for t in tensors if not t.stop_gradient])


def by_pytorch(q, k, v, mask):
    added = mask.double().log() if mask.dtype == torch.bool else mask
    added = added + torch.full((5, 7), -torch.inf).triu(1)
    return F.scaled_dot_product_attention(q, k, v, added, enable_gqa=True)


@pytest.mark.parametrize("mask_shape", [(4, 5, 7), (2, 1, 1, 7), None])
@pytest.mark.parametrize(("framework", "gradients"), [("torch", in_torch), ("jax", in_jax), ("paddle", in_paddle)])
def test_gradients_of_every_operand_and_of_a_learned_mask(framework, gradients, mask_shape):
    arrays = [support.seeded(shape, seed=seed) for seed, shape in enumerate((Q, K, K, mask_shape or (5, 7)))]
    arrays[3].flat[0] = -np.inf  # so that a query sees no key
    arrays[3] = arrays[3] if mask_shape else arrays[3] > -0.5
    support.imported(framework)
    op = __import__("miopen_py.jax").jax.attention if framework == "jax" else mi.attention
    results = gradients(lambda *given: op(*given, causal=True, backend="reference"), arrays)
    expected = in_torch(by_pytorch, [array if array.dtype == bool else array.astype(float) for array in arrays])
    for result, wanted in zip(results, expected, strict=True):
        support.assert_close(np.asarray(result), wanted)


def test_second_derivatives_in_pytorch():
    q, k, v = (tensor((1, heads, 3, 2), seed=seed) for seed, heads in enumerate((2, 1, 1)))
    mask = torch.tensor([True, False, True])
    with mi.options(backend="reference"):
        assert torch.autograd.gradgradcheck(lambda *qkv: mi.attention(*qkv, mask, causal=True), (q, k, v))


def program_of(device, shapes, mask=None, dtype=torch.float64, **keywords):
    def program():
        leaves = [tensor(shape, device, dtype, seed=seed) for seed, shape in enumerate(shapes)]
        with sdpa_kernel(SDPBackend.MATH):
            y = F.scaled_dot_product_attention(*leaves, mask and mask(device), **keywords)
        return with_gradients(y, leaves)

    return program


def boolean(*shape):
    return lambda device: tensor(shape, device, grad=False) > -0.5


def additive(*shape, grad=False):
    return lambda device: tensor(shape[-1:], device, grad=grad).expand(shape)


@DEVICES
@pytest.mark.parametrize(
    ("shapes", "keywords"),
    [
        ((Q, Q, Q), {"is_causal": True, "scale": 0.7}),
        ((Q, K, (2, 2, 7, 3)), {"enable_gqa": True, "mask": boolean(2, 1, 5, 7)}),
        ((Q, (1, 1, 7, 8), (1, 1, 7, 8)), {"mask": additive(2, 4, 5, 7)}),
        ((Q[2:], K[2:], K[2:]), {"mask": boolean(5, 7)}),
        ((Q[1:], (4, 7, 8), (4, 7, 8)), {"mask": boolean(4, 1, 7)}),
        (((3, *Q), (3, *Q), (3, *Q)), {"mask": boolean(4, 5, 5)}),
    ],
)
def test_the_drop_in_takes_the_math_path(device, shapes, keywords):
    backend = "reference" if device == "cpu" else "hip"
    program = program_of(device, shapes, **keywords)
    drop_in = compare(lambda: [program(), program()], device, backend, ops="default", same_strides=1)
    assert ran(drop_in) == {"attention": {backend}, "attention_backward": {backend}} and not left(drop_in)


@pytest.mark.gpu
@DEVICES
def test_a_layer_under_autocast_runs_on_our_kernel(device):
    def program():
        layer, x = torch.nn.MultiheadAttention(32, 2).to(device), tensor((9, 2, 32), device, torch.float32)
        with sdpa_kernel(SDPBackend.MATH), torch.autocast(device, torch.bfloat16):
            return with_gradients(layer(x, x, x, need_weights=False)[0], [x])

    drop_in = compare(program, device, ops="default", tolerance=0.03)
    assert ran(drop_in) == {"attention": {"hip"}, "attention_backward": {"hip"}}


@DEVICES
def test_a_fused_kernel_keeps_its_calls_even_after_we_have_run_the_same(device):
    q = tensor(Q, device, torch.float32, grad=False)
    with mi.options(backend="reference"), mt.enable(devices=[device]) as drop_in:
        with sdpa_kernel(SDPBackend.MATH):
            F.scaled_dot_product_attention(q, q, q)
        result = F.scaled_dot_product_attention(q, q, q)
    assert torch.equal(result, F.scaled_dot_product_attention(q, q, q))
    assert ran(drop_in) == {"attention": {"reference"}} and drop_in._counts().total() == 1


def test_a_caller_of_the_math_operator_still_gets_its_weights():
    def program():
        q, k = tensor(Q), tensor(Q, seed=1)
        y, weights = torch.ops.aten._scaled_dot_product_attention_math(q, k, k, scale=0.5)
        assert weights.shape == (2, 4, 5, 5)
        return with_gradients([y, weights[:, 1:], torch.cat([weights, weights])], [q, k])

    assert "attention" in ran(compare(program, "cpu", "reference", ops="default"))


@pytest.mark.parametrize(
    ("shapes", "keywords", "reason"),
    [
        ((Q, Q, Q), {"dropout_p": 0.5}, "no dropout"),
        ((Q, Q, Q), {"mask": additive(5, 5, grad=True)}, "the mask needs a gradient"),
        (((1, 1, 2, 520),) * 3, {}, "512 is the most"),
        (((1, 4, 5, 8), Q, Q), {}, "q has shape"),
        ((Q, Q[1:], Q[1:]), {}, "numbers of axes"),
        (((3, *Q), (3, 1, 4, 5, 8), (3, 1, 4, 5, 8)), {}, "only some of the batch's axes"),
    ],
)
def test_what_is_left_to_pytorch(shapes, keywords, reason):
    drop_in = compare(program_of("cpu", shapes, **keywords), "cpu", "reference", ops="default")
    assert not ran(drop_in) and reason in left(drop_in)["attention"]


@pytest.mark.parametrize(
    ("shapes", "keywords"),
    [
        ((Q, K, K), {}),
        ((Q, Q, Q), {"mask": boolean(5, 5), "is_causal": True}),
        ((Q, Q, Q), {"mask": boolean(3, 5)}),
        ((Q, Q, Q), {"mask": lambda device: torch.ones(5, 5, dtype=torch.long)}),
        (((8,), (8,), (8,)), {}),
    ],
)
def test_an_invalid_call_gets_the_error_of_pytorch(shapes, keywords):
    program = program_of("cpu", shapes, **keywords)
    with pytest.raises((RuntimeError, IndexError)) as expected:
        program()
    with mt.enable(devices=["cpu"]), pytest.raises(expected.type) as raised:
        program()
    assert str(raised.value) == str(expected.value)


def test_operands_may_change_before_the_backward_pass_and_it_has_a_derivative():
    def program():
        leaf, mask = tensor(Q), boolean(5, 5)("cpu")
        x = leaf * 1
        with sdpa_kernel(SDPBackend.MATH):
            x += F.scaled_dot_product_attention(x, x, leaf, mask)
        mask.fill_(True)
        return with_gradients(with_gradients(x, [leaf], create_graph=True, retain_graph=True)[1], [leaf])

    assert ran(compare(program, "cpu", "reference", ops="default")) == {"attention": {"reference"}}
