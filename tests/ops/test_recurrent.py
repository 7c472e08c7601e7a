import code_object
import control
import numpy as np
import offline
import oracles
import pytest
from samples import each
from support import TOLERANCES, assert_close, run, seeded

import miopen_py as mi
from miopen_py.engine import choose
from miopen_py.family import Context
from miopen_py.ops.recurrent import reserve, steps, trial
from miopen_py.ops.recurrent.calls import Network
from miopen_py.runtime import as_device
from miopen_py.settings import Options

CELLS = ["lstm", "gru", "tanh", "relu"]
ALL_BUT_MIOPEN = pytest.mark.parametrize("backend", [pytest.param("hip", marks=pytest.mark.gpu), "reference"])


def operands(network):
    """Seeded data for the gradient's operands, by name. Weights are as small as PyTorch makes them."""
    call = network.backward()
    arrays = [t and seeded(t.shape, "float64", seed=seed) for seed, t in enumerate(call.tensors)]
    given = each(lambda array: array, call.by_operand(arrays))
    given["weights"] = each(lambda weight: weight / (2 * network.hidden**0.5), given["weights"])
    return each(lambda array: None if array is None else array.astype(network.dtype.numpy), given)


def expected(network, dy, x, weights, state, dstate):
    state, dstate = (parts if isinstance(parts, list | None) else [parts] for parts in (state, dstate))
    flags = network.directions == 2, network.batch_first, network.lengths
    return oracles.recurrent(network.cell, x, weights, state, dy, dstate, *flags)


def check(network, given=None, wanted=None, **who):
    given = given or operands(network)
    for call, values in zip((network.forward(), network.backward()), wanted or expected(network, **given), strict=True):
        arrays = {operand.name: given[operand.name] for operand in call.op.operands}
        results = run(call.op.function, **arrays, **call.named_parameters, lengths=network.lengths, **who)
        for result, value in zip(results, values, strict=True):
            assert result.dtype == network.dtype
            assert_close(result, value, 2 * TOLERANCES[network.dtype])


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(
    "changes",
    [
        {"has_state": False},
        {"layers": 3, "directions": 2, "lengths": (2, 4, 1, 4, 3)},
        {"layers": 2, "has_bias": False, "batch_first": True, "lengths": (3, 1, 2, 2, 1)},
    ],
    ids=["plain", "deep", "batch first"],
)
def test_matches_pytorch(backend, cell, changes):
    check(Network(cell, 4, 5, 5, 7)._replace(**changes), backend=backend)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_each_dtype(backend, dtype):
    who = {"backend": "auto", "ran_on": "hip"} if backend == "miopen" and dtype != "float16" else {"backend": backend}
    check(Network("lstm", 3, 2, 8, 8, mi.DType(dtype), directions=2), **who)


@pytest.mark.gpu
@pytest.mark.matrix
@pytest.mark.parametrize(
    "network",
    [
        Network("lstm", 2, 67, 8, 150, mi.DType.float16, lengths=(2, 1, 2) * 22 + (1,)),
        Network("gru", 2, 35, 8, 72, mi.DType.float32, directions=2),
        Network("tanh", 2, 3, 8, 270, mi.DType.bfloat16),
    ],
)
def test_sums_longer_than_the_waves_hold_and_more_blocks_than_run_at_once(network):
    check(network, backend="hip", kernel="recurrent_step")


@pytest.mark.gpu
@pytest.mark.parametrize("backward", [False, True])
def test_a_step_that_fails_its_self_check_runs_without_the_matrix_cores(backward, cold, monkeypatch):
    network, runner = Network("lstm", 3, 2, 8, 8, mi.DType.bfloat16, directions=2), steps.Steps.runner
    if not steps.Steps(network.forward().problem, Context(as_device(), Options()), backward).has_cores:
        pytest.skip("this GPU has no matrix cores")

    def with_weights_shifted(self, cores):
        run_steps, shift = runner(self, cores), 16 if cores and self.backward == backward else 0
        return lambda stream, workspace, weight_hh, *rest: run_steps(stream, workspace, weight_hh - shift, *rest)

    monkeypatch.setattr(steps.Steps, "runner", with_weights_shifted)
    monkeypatch.setattr(trial, "_has_passed", {})
    with pytest.warns(RuntimeWarning, match="failed its self-check") as warned:
        check(network, backend="hip")
    assert len(warned) == 1


@pytest.mark.hiprtc
@pytest.mark.parametrize(
    ("arch", "dtype", "has_cores"),
    [
        *((arch, "float16", arch != "gfx1030") for arch in ("gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201")),
        ("gfx1100", "float32", False),
        ("gfx1030", "float64", False),
    ],
)
def test_the_largest_steps_use_the_matrix_cores_and_do_not_spill(arch, dtype, has_cores):
    device, problem = offline.absent_gpu(arch), Network("lstm", 2, 256, 8, 1024, mi.DType(dtype)).backward().problem
    both = [steps.Steps(problem, Context(device, Options()), backward) for backward in (False, True)]
    for code in offline.compile_all(device, [step.variant(step.has_cores) for step in both]).values():
        assert max(code_object.needs(code, ".private_segment_fixed_size")) == 0
        assert any(name.startswith(("v_mfma", "v_wmma")) for name in code_object.mnemonics(code, arch)) == has_cores


def lent_to(x, memory):
    """`memory` is a list, which gets the reserve when that is first asked for."""

    def address_for(nbytes):
        memory[:] = memory or [mi.DeviceArray.empty((nbytes,), "int8")]
        return memory[0].ptr

    return reserve.lending(x.ptr, address_for)


@pytest.mark.gpu
@pytest.mark.once
@pytest.mark.parametrize("cell", ["lstm", "gru", "relu"])
def test_a_gradient_with_a_reserve_is_the_same_and_does_not_run_the_layers_again(cell):
    network, memory = Network(cell, 4, 5, 5, 7, layers=3, directions=2, lengths=(2, 4, 1, 4, 3)), []
    given, ops = each(mi.asarray, operands(network)), (network.forward(), network.backward())

    def results(call):
        arrays = {operand.name: given[operand.name] for operand in call.op.operands}
        found = call.op.function(**arrays, **call.named_parameters, lengths=network.lengths, backend="hip")
        return [result.numpy().tolist() for result in found]

    without = list(map(results, ops))
    with lent_to(given["dy"], memory):
        assert results(ops[0]) == without[0] and not memory
    with lent_to(given["x"], memory):
        assert results(ops[0]) == without[0]
        for unit in given["weights"]:  # only a forward pass reads the biases
            unit[2].copy_from(np.full(unit[2].shape, np.nan, "float32"))
        assert results(ops[1]) == results(ops[1]) == without[1]


@pytest.mark.amd
@pytest.mark.once
def test_neither_miopen_nor_its_cross_check_takes_a_reserve(cold):
    given, memory = each(mi.asarray, operands(Network("lstm", 3, 2, 8, 8))), []
    arrays = given["x"], given["weights"], given["state"]
    with lent_to(given["x"], memory):
        run(mi.lstm, *arrays, backend="auto", ran_on="miopen")
    assert not memory


@pytest.mark.amd
def test_auto_gives_miopen_an_lstm_and_keeps_a_gru():
    check(Network("lstm", 3, 2, 8, 8, lengths=(1, 3)), backend="auto", ran_on="miopen")
    check(Network("gru", 3, 2, 8, 8), backend="auto", ran_on="hip")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("bias", "steps", "last"), [((20, 0, 1, -11.5), 3, 8.8e-6), ((0, 7.7, 0.01, 20), 300, 0.886)], ids=["shut", "open"]
)
def test_float16_gates_near_0_and_1_keep_their_effect(bias, steps, last):
    zeros = np.zeros((4, 1), "float16")
    weights = [[zeros, zeros, np.float16(bias), zeros[:, 0]]]
    _, h, _ = run(mi.lstm, np.zeros((steps, 1, 1), "float16"), weights, backend="auto", ran_on="hip")
    assert h.numpy().item() == pytest.approx(last, rel=4e-3)


def test_what_lies_past_a_sequences_end_is_never_used(backend):
    network = Network("lstm", 4, 5, 5, 7, directions=2, lengths=(2, 4, 1, 4, 3))
    given = operands(network)
    wanted = expected(network, **given)
    for sequence, length in enumerate(network.lengths):
        given["x"][length:, sequence] = given["dy"][length:, sequence] = np.nan
    check(network, given, wanted, backend=backend)


@ALL_BUT_MIOPEN
@pytest.mark.parametrize("cell", ["lstm", "gru", "tanh"])
@pytest.mark.parametrize("odd", [1000, 1e30, -np.inf, np.nan])
def test_an_extreme_input_saturates_the_gates_of_its_own_sequence(backend, cell, odd):
    network = Network(cell, 4, 5, 5, 7)
    given = operands(network)
    given["x"][1, 2, 3] = odd
    check(network, given, backend=backend)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["hip", pytest.param("miopen", marks=pytest.mark.amd)])
def test_new_lengths_need_no_new_plan_and_are_still_checked(backend, monkeypatch):
    network = Network("lstm", 4, 5, 5, 7, lengths=(4,) * 5)
    given = operands(network)
    arrays = each(mi.asarray, {name: given[name] for name in ("x", "weights", "state")})
    plan = mi.plan(mi.lstm, **arrays, lengths=network.lengths, backend=backend)
    monkeypatch.setattr(choose, "choose", None)
    for lengths in [(2, 4, 1, 4, 3), (1, 1, 2, 1, 1)]:
        (y, *_), _ = expected(network._replace(lengths=lengths), **given)
        assert_close(plan(**arrays, lengths=np.array(lengths))[0], y)
        assert_close(mi.lstm(**arrays, lengths=mi.asarray(np.int32(lengths)), backend=backend)[0], y)
    for call in (plan, lambda **keywords: mi.lstm(**keywords, backend=backend)):
        with pytest.raises(mi.ShapeError, match=r"lengths\[3\] is 5"):
            call(**arrays, lengths=[1, 1, 1, 5, 1])
    with pytest.raises(mi.ShapeError, match="needs a plan of its own"):
        plan(**arrays, lengths=None)


@pytest.mark.vgpu
def test_a_graph_keeps_the_lengths_that_it_captured():
    network = Network("lstm", 4, 5, 5, 7, lengths=(2, 4, 1, 4, 3))
    given = operands(network)
    arrays = each(mi.asarray, {name: given[name] for name in ("x", "weights", "state")})
    plan = mi.plan(mi.lstm, **arrays, lengths=(1,) * 5, backend="hip")
    out = plan(**arrays)
    with control.stream() as stream:
        with control.capture(stream) as graph:
            plan(**arrays, lengths=list(network.lengths), out=out, stream=stream)
        plan(**arrays)
        control.synchronize()
        graph.launch()
        control.synchronize(stream)
    assert_close(out[0], expected(network, **given)[0][0])


@pytest.mark.vgpu
@pytest.mark.once
@pytest.mark.parametrize("name", ["lengths", "targets", "input_lengths", "target_lengths"])
def test_integers_on_the_gpu_are_refused_during_a_capture_and_do_not_spoil_it(name):
    if name == "lengths":
        op, arrays, integers = mi.lstm, each(mi.asarray, GIVEN), {"lengths": [2, 4, 1, 4, 3]}
    else:
        op, arrays = mi.ctc_loss, {"log_probs": mi.asarray(seeded((3, 1, 4), "float32"))}
        integers = {"targets": [1, 2], "input_lengths": [3], "target_lengths": [2]}
    on_gpu = integers | {name: mi.asarray(np.int32(integers[name]))}
    with mi.options(backend="hip"), control.stream() as stream:
        plan = mi.plan(op, **arrays, **on_gpu)
        wanted, _ = op(**arrays, **on_gpu, stream=stream), plan(**arrays, **on_gpu, stream=stream)
        with control.capture(stream) as graph:
            for call in (op, plan):
                with pytest.raises(mi.UnsupportedError, match=f"{name} is on the GPU.* a graph is being captured"):
                    call(**arrays, **on_gpu, stream=stream)
            found = op(**arrays, **integers, stream=stream)
        graph.launch()
        control.synchronize(stream)
    assert found[0].numpy().tolist() == wanted[0].numpy().tolist()


def test_networks_that_are_too_large_for_miopen_are_kept_from_it():
    def objection(network, **machine):
        call = network.forward()
        return offline.objection(call.op.function, **call.keywords(call.tensors), **machine)

    many_rows = Network("lstm", 336, 256, 16, 16)
    assert objection(many_rows) is None and "gfx12" in objection(many_rows, arch="gfx1201")
    assert "32 bits" in objection(Network("lstm", 600, 583, 128, 128, layers=4, directions=2))


GIVEN = {name: value for name, value in operands(Network("lstm", 4, 5, 3, 2)).items() if not name.startswith("d")}
(UNIT,), H = GIVEN["weights"], GIVEN["state"][0]


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"x": GIVEN["x"][0]}, mi.ShapeError, "x must have 3 axes"),
        ({"x": GIVEN["x"][:0]}, mi.ShapeError, "x has 0 steps"),
        ({"weights": []}, mi.ShapeError, "weights has 0 lists"),
        ({"bidirectional": True}, mi.ShapeError, "weights has 1 lists, for 2 in each layer"),
        ({"weights": [UNIT[:3]]}, mi.ShapeError, r"weights\[0\] has 3 arrays"),
        ({"weights": [[UNIT[0].T, *UNIT[1:]]]}, mi.ShapeError, r"weights\[0\]\[0\] has shape \(3, 8\), but must have"),
        ({"weights": [UNIT, UNIT]}, mi.ShapeError, r"weights\[1\]\[0\] has shape \(8, 3\), but must have \(8, 2\)"),
        ({"state": [H]}, mi.ShapeError, "state must be a pair"),
        ({"state": [H, H[:, :2]]}, mi.ShapeError, r"state\[1\] has shape \(1, 2, 2\), but must have \(1, 5, 2\)"),
        ({"lengths": [4, 4]}, mi.ShapeError, r"lengths has shape \(2,\), but the batch has 5"),
        ({"lengths": [4, 0, 4, 4, 4]}, mi.ShapeError, r"lengths\[1\] is 0"),
        ({"lengths": [4.0] * 5}, mi.DTypeError, "lengths must hold integers"),
    ],
)
def test_bad_input_is_named(changes, error, words):
    with pytest.raises(error, match=words):
        mi.lstm(**GIVEN | changes)


def test_an_empty_batch(backend):
    x = GIVEN["x"][:, :0]
    assert [result.shape for result in mi.lstm(x, [UNIT], backend=backend)] == [(4, 0, 2), (1, 0, 2), (1, 0, 2)]
    dweights = mi.lstm_backward(np.zeros((4, 0, 2), np.float32), x, [UNIT], lengths=[], backend=backend)[1]
    assert dweights.tolist() == [0] * 56
