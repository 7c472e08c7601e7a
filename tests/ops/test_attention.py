import ml_dtypes
import numpy as np
import offline
import oracles
import pytest
from offline import tensor
from support import GPU, assert_close, run, seeded, to_device

import miopen_py as mi
from miopen_py.family import call_of
from miopen_py.family.matrix import has_matrix_cores
from miopen_py.ops.attention import passes, tiling, trial

pytestmark = pytest.mark.gpu
once, matrix = pytest.mark.once, pytest.mark.matrix


def operands(dtype, queries, keys, width, batch=1, heads=(1, 1), value_width=None):
    """dy, q, k and v"""
    of_q, of_k, value_width = (batch, heads[0], queries), (batch, heads[1], keys), value_width or width
    shapes = (*of_q, value_width), (*of_q, width), (*of_k, width), (*of_k, value_width)
    return [seeded(shape, dtype, seed=seed) for seed, shape in enumerate(shapes)]


def kernel_for(dtype):
    return "attention_matrix" if has_matrix_cores(GPU, mi.as_dtype(dtype)) else "attention_plain"


def check(dy, *arrays, backward=True, backend="hip", tolerance=None, **parameters):
    who = {"backend": backend, "kernel": kernel_for(dy.dtype) if backend == "hip" else None}
    results = [run(mi.attention, *arrays, **parameters, **who)]
    results += run(mi.attention_backward, dy, *arrays, **parameters, **who) if backward else []
    for result, expected in zip(results, oracles.attention(dy, *arrays, **parameters), strict=False):
        assert result.dtype == dy.dtype
        assert_close(result, expected, tolerance)
    return [result.numpy() for result in results]


@pytest.fixture
def large_tiles(cold, monkeypatch):
    """Those that a model's problems get."""
    choose = tiling.choose
    monkeypatch.setattr(
        tiling, "choose", lambda work, gpu: choose(work._replace(heads=128, held=4096, streamed=4096), gpu)
    )


@matrix
def test_causal_with_fewer_key_heads_in_large_tiles(large_tiles):
    check(*operands("bfloat16", 290, 270, 72, heads=(2, 1)), causal=True)


@matrix
def test_a_boolean_mask_and_narrower_values():
    mask = seeded((2, 1, 37, 77)) > -0.5
    check(*operands("float16", 37, 77, 40, batch=2, heads=(2, 2), value_width=24), mask)


@matrix
def test_the_widest_head(large_tiles):
    check(*operands("bfloat16", 20, 35, 512), backward=False)


@pytest.mark.parametrize("backend", ["hip", "reference"])
def test_an_additive_mask_with_a_causal_one(backend):
    check(*operands("float32", 33, 50, 16, heads=(4, 2)), seeded((4, 1, 50)), causal=True, backend=backend)


@once
@pytest.mark.parametrize(("dtype", "width"), [("float64", 24), ("float16", 300)])
def test_results_in_several_parts_and_float64(dtype, width):
    check(*operands(dtype, 19, 35, width))


@once
@pytest.mark.parametrize(("dtype", "width"), [("float64", 512), ("float32", 130), ("float16", 1), ("float16", 128)])
def test_other_widths(dtype, width):
    check(*operands(dtype, 5, 18, width), backward=False)


@once
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 131), (131, 2), (64, 64), (65, 129)])
def test_lengths(queries, keys, causal, large_tiles):
    dy, *arrays = operands("float32", queries, keys, 16)
    results = run(mi.attention_backward, dy, *arrays, causal=causal, backend="hip")
    for result, expected in zip(results, oracles.attention(dy, *arrays, causal=causal)[1:], strict=True):
        assert_close(result, expected, scale=4)
    check(dy, *arrays, causal=causal, backward=False)


@once
@pytest.mark.parametrize("scale", [1.5, -0.3, 0.0])
def test_any_scale(scale, large_tiles):
    check(*operands("float32", 9, 70, 16), scale=scale, causal=True)


@once
@pytest.mark.parametrize("backend", ["hip", "reference"])
def test_a_query_that_sees_no_key_gives_zeros(backend):
    mask = seeded((4, 33, 50))
    mask[:, 3], mask[:, 7, :40] = -np.inf, -np.inf
    y, dq, _, _ = check(*operands("float32", 33, 50, 16, heads=(4, 2)), mask, backend=backend)
    assert not y[:, :, 3].any() and not dq[:, :, 3].any()


@once
def test_a_row_of_the_lowest_number_gives_the_mean():
    """That is how transformers masks padding."""
    mask = np.zeros((33, 50), "float32")
    mask[3], mask[7, :40] = np.finfo("float32").min, np.finfo("float32").min
    dy, q, k, v = operands("float32", 33, 50, 16, heads=(4, 2))
    assert_close(check(dy, q, k, v, mask)[0][0, 0, 3], v[0, 0].mean(0))


@once
def test_a_float32_mask_is_not_rounded_to_the_data():
    check(*operands("bfloat16", 9, 20, 16), 1000 + seeded((20,)), backward=False)


@once
@pytest.mark.parametrize("growth", [0.05, 3, 1e12])
def test_scores_that_keep_growing(growth, large_tiles):
    dy, q, k, v = operands("float32", 9, 400, 16)
    q[...], k[..., 0] = np.eye(16)[0], 4 * growth * np.arange(400)
    assert_close(run(mi.attention, q, k, v, backend="hip"), oracles.attention(dy, q, k, v)[0])
    assert_close(run(mi.attention_backward, dy, q, k, v, backend="hip")[2], oracles.attention(dy, q, k, v)[3])


@once
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_values_near_overflow(dtype, large_tiles):
    dy, q, k, v = operands(dtype, 9, 300, 16)
    v = (np.random.default_rng(0).uniform(0.5, 0.9, v.shape) * float(ml_dtypes.finfo(dtype).max)).astype(dtype)
    check(dy, q, k, v, backward=False)


@once
@pytest.mark.parametrize(("size", "inverse"), [(3000, 2**-12), (2**-13, 1000)])
def test_float16_gradients_whose_weights_are_out_of_its_range(size, inverse, large_tiles):
    dy, q, k, v = operands("float16", 70, 150, 16)
    dy, q, k, v = (
        array * np.float16(factor) for array, factor in zip((dy, q, k, v), (size, inverse, inverse, size), strict=True)
    )
    check(dy, q, k, v, scale=min(inverse**-2 / 4, 0.25))


@once
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_nan_and_infinity_stay_in_their_own_rows(dtype, large_tiles):
    dy, q, k, v = operands(dtype, 9, 70, 16, heads=(2, 2))
    q[0, 0, 2, 5], q[0, 0, 4, 1], v[0, 1, 69, 3] = np.nan, np.inf, np.inf
    y = check(dy, q, k, v, backward=False)[0].astype(float)
    assert (~np.isfinite(y)).sum() == 2 * 16 + 9


@once
def test_slices_of_one_projection_are_not_copied_and_the_heads_merge_again():
    packed = seeded((2, 21, 3, 2, 16), "bfloat16")
    q, k, v = packed.transpose(2, 0, 3, 1, 4)
    plan = mi.plan(mi.attention, *map(to_device, (q, k, v)), backend="hip")
    assert plan.workspace_bytes == 0 and plan.outputs[0].strides == (21 * 32, 16, 32, 1)
    check(q, q, k, v, backward=False)


@once
def test_transposed_flipped_and_broadcast_operands_are_not_copied():
    dy, q, k, v = operands("float16", 24, 40, 13, batch=2, heads=(2, 2))
    q, k, v = q.swapaxes(2, 3).copy().swapaxes(2, 3), k[:, ::-1], np.broadcast_to(v[:1], v.shape)
    mask = np.broadcast_to(seeded((40, 25), "float16").T[1:], (2, 2, 24, 40))
    assert mi.plan(mi.attention, *map(to_device, (q, k, v, mask)), backend="hip").workspace_bytes == 0
    check(dy, q, k, v, mask)


@once
def test_memory_grows_with_the_length():
    q = tensor(1, 2, 2**18, 16, dtype="float32")
    assert mi.plan(mi.attention, q, q, q, backend="hip").workspace_bytes == 0
    assert mi.plan(mi.attention_backward, q, q, q, q, backend="hip").workspace_bytes == 16 * 2 * 2**18


@once
@pytest.mark.parametrize(("queries", "keys"), [(0, 5), (5, 0)])
def test_empty(queries, keys):
    check(*operands("float32", queries, keys, 16), backend="reference")
    dy, q, k, v = operands("float32", queries, keys, 16)
    results = run(mi.attention, q, k, v, backend="hip"), *run(mi.attention_backward, dy, q, k, v, backend="hip")
    assert [result.shape for result in results] == [dy.shape, q.shape, k.shape, v.shape]
    assert not any(result.numpy().any() for result in results)


@pytest.fixture
def spoil(cold, monkeypatch):
    """`spoil(cores)` gives the kernels with or without matrix cores v for k, and k for v."""
    runner, spoiled = passes.runner, []

    def swapping(variants, *others):
        launch = runner(variants, *others)
        if variants[0].work.cores not in spoiled:
            return launch
        return lambda stream, q, k, v, *rest: launch(stream, q, v, k, *rest)

    monkeypatch.setattr(passes, "runner", swapping)
    monkeypatch.setattr(trial, "_has_passed", {})
    return spoiled.append


@once
def test_a_kernel_that_fails_its_self_check_gives_way(spoil):
    spoil(True)
    dy, *arrays = operands("bfloat16", 9, 20, 16)
    with pytest.warns(RuntimeWarning, match="attention_matrix failed its self-check") as warned:
        y = run(mi.attention, *arrays, backend="auto", ran_on="hip", kernel="attention_plain")
    assert len(warned) == 1
    assert_close(y, oracles.attention(dy, *arrays)[0])


@once
def test_if_both_kernels_fail_it_there_is_no_result(spoil):
    spoil(True), spoil(False)
    with pytest.warns(RuntimeWarning), pytest.raises(mi.UnsupportedError, match="failed its self-check"):
        mi.attention(*operands("bfloat16", 9, 20, 16)[1:])


@once
@pytest.mark.parametrize("arch", ["gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1250", "sm_75", "sm_90"])
def test_every_width_has_a_tiling(arch):
    gpu = offline.absent_gpu(arch)._replace(**{"shared_bytes": 64 << 10} if arch == "sm_75" else {})
    for dtype in ("float16", "float32", "float64"):
        for width in (1, 72, 129, 511, 512):
            q = tensor(1, 1, 100, width, dtype=dtype)
            problem = call_of(mi.attention_backward, q, q, q, q, tensor(100, dtype="bool")).problem
            for cores in {False, has_matrix_cores(gpu, problem.dtype)}:
                for variant in passes.variants(problem, problem.inputs, gpu, cores):
                    assert variant.tiling.deep * variant.tiling.pieces >= width


Q, K = tensor(2, 4, 5, 8), tensor(2, 2, 7, 8)


@once
@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "words"),
    [
        ((tensor(4, 5, 8), K, K), {}, mi.ShapeError, r"\(batch, heads, length, width\)"),
        ((Q, tensor(2, 2, 7, 9), K), {}, mi.ShapeError, "the same width"),
        ((Q, tensor(1, 2, 7, 8), K), {}, mi.ShapeError, "the same batch"),
        ((Q, K, tensor(2, 2, 6, 8)), {}, mi.ShapeError, "the same batch, heads and length"),
        ((tensor(2, 5, 4, 8), K, K), {}, mi.ShapeError, "5 heads, which is not a multiple of k's 2"),
        ((Q, K, tensor(2, 2, 7, 513)), {}, mi.UnsupportedError, "v has a width of 513, and 512 is the most"),
        ((Q, tensor(2, 2, 7, 8, dtype="float16"), K), {}, mi.DTypeError, "k is float16, but must be bfloat16"),
        ((tensor(2, 4, 5, 8, dtype="int8"), K, K), {}, mi.DTypeError, "q is int8"),
        ((Q, K, K, tensor(5, 7, dtype="uint8")), {}, mi.DTypeError, "mask is uint8"),
        ((Q, K, K, tensor(2, 7, dtype="bool")), {}, mi.ShapeError, r"\(batch, 1, 1, keys\)"),
        ((Q, K, K), {"scale": np.inf}, mi.ShapeError, "scale must be finite"),
        ((Q, K, K), {"causal": "False"}, mi.ShapeError, "causal must be True or False"),
    ],
)
def test_bad_input(arguments, keywords, error, words):
    with pytest.raises(error, match=words):
        mi.plan(mi.attention, *arguments, **keywords)


@once
def test_a_gradient_of_another_shape():
    with pytest.raises(mi.ShapeError, match="dy has shape"):
        mi.plan(mi.attention_backward, K, Q, K, K)
