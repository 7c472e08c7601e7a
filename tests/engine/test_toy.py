"""A new family is one folder: the one in toy/ gets all that the others have, and no file outside it names it."""

import importlib
import json
import sys

import numpy as np
import pytest
import torch
from support import BACKENDS, ROOT, assert_close, python, seeded, to_device, wide
from torch.autograd import gradcheck, gradgradcheck

import miopen_py as mi
from miopen_py.engine import bind
from miopen_py.family.operation import FAMILIES, OPERATIONS
from miopen_py.torch.library import operator_for

pytestmark = pytest.mark.once

A, B, C = (seeded((3, 37), seed=seed) for seed in range(3))
OURS = BACKENDS[-2] if len(BACKENDS) > 1 else "reference"


@pytest.fixture(scope="module")
def toy():
    """Its op, registered for this file's tests alone."""
    package = importlib.import_module("toy")
    yield package.scaled_sum
    FAMILIES.remove(package.FAMILY)
    del OPERATIONS[package.scaled_sum], sys.modules["toy"]


def cli(*words, setup=""):
    code = f"import toy\n{setup}\nfrom miopen_py.cli.main import main\nraise SystemExit(main())"
    return python(*words, code=code, env={"PYTHONPATH": ROOT / "tests/engine"}).stdout


def test_the_package_does_not_name_it():
    assert not [path for path in (ROOT / "miopen_py").rglob("*.py") if "scaled_sum" in path.read_text()]


@pytest.mark.parametrize("place", [np.asarray, to_device], ids=["host", "device"])
def test_it_runs_on_each_backend_with_a_list_of_odd_views(toy, backend, place):
    terms = [place(np.asfortranarray(A)), place(np.repeat(B, 2, -1)[:, ::2])]
    assert mi.plan(toy, terms, backend=backend).backend == backend
    for scale in (1, -2.5):
        assert_close(toy(terms, scale=scale, backend=backend), scale * (wide(A) + wide(B)))


@pytest.mark.gpu
def test_lists_and_new_scalars_stay_on_the_warm_path(toy, monkeypatch):
    a, b, c = map(mi.asarray, (A, B, C))
    plan = mi.plan(toy, [a, b, c], scale=3.0)
    plan([a, b, c]), toy([a, b, c])
    with monkeypatch.context() as patch:
        patch.setattr(bind, "bind", None)
        results = [plan([c, b, b]), plan(terms=(c, b, b), scale=0.5), toy([c, b, b], scale=7)]
    for result, scale in zip(results, (3, 0.5, 7), strict=True):
        assert_close(result, scale * (wide(C) + 2 * wide(B)))
    with pytest.raises(mi.DTypeError, match=r"this plan is for the arrays terms\[0\], terms\[1\], terms\[2\]"):
        plan([a, b])


def test_errors_name_the_item_of_a_list(toy):
    for terms, words in [
        ([A, B[:2]], r"terms\[1\] has shape \(2, 37\)"),
        ([A, None], r"terms\[1\] must be an array"),
        ([A, "b"], r"terms\[1\]: expected an array"),
        (A, "terms must be a list"),
        ([], "terms is empty"),
    ]:
        with pytest.raises(mi.Error, match=f"scaled_sum: {words}"):
            toy(terms)
    with pytest.raises(mi.ShapeError, match=r"out overlaps terms\[1\]"):
        toy([A, B], out=B)


@pytest.mark.amd
def test_its_rule_steers_plans(toy):
    assert (mi.plan(toy, [A, B]).backend, mi.plan(toy, [A, B, C]).backend) == ("miopen", "hip")
    assert mi.plan(toy, [A, B, C]).reason == "MIOpen is given two float32 terms, and nothing else"


@pytest.mark.amd
def test_it_may_leave_out_miopen_and_rules(toy, monkeypatch):
    family = OPERATIONS[toy].family
    monkeypatch.setattr(family, "_modules", family._modules - {"miopen", "rules"})
    terms = [A[:2], B[:2]]
    assert mi.plan(toy, terms).reason == mi.explain(toy, terms).reason == "MIOpen has no such op"
    assert_close(toy(terms), wide(A[:2]) + wide(B[:2]))
    with pytest.raises(mi.UnsupportedError, match="the problem is valid, but MIOpen has no such op"):
        toy(terms, backend="miopen")


def test_explain_has_its_finding_its_command_and_a_repro(toy, monkeypatch):
    report = mi.explain(toy, [A, B, C], scale=2.0)
    assert [finding.code for finding in report.findings] == ["toy-terms"]
    assert (report.driver_command, report.flops) == ("MIOpenDriver toysum -n 3 -l 111", 333)
    assert (report.backend, list(report.tensors)) == (OURS, ["terms[0]", "terms[1]", "terms[2]", "y"])
    monkeypatch.setattr(mi, "scaled_sum", toy, raising=False)
    program = {}
    exec(report.repro, program)
    assert_close(program["result"], 2 * sum(map(wide, program["terms"])))


def test_the_command_line_reads_and_replays_its_command():
    row = json.loads(cli("run", "--verify", "--json", "toysum", "-n", "2", "-l", "100", "-A", "0.5"))
    assert (row["op"], row["backend"], row["verified"]) == ("scaled_sum", BACKENDS[0], True)


@pytest.mark.amd
def test_doctor_checks_it():
    report = cli("doctor", "--check", setup="from miopen_py.family.operation import FAMILIES; del FAMILIES[:-1]")
    assert all(words in report for words in ("scaled_sum", "miopenOpTensor", "toy_add", "0 failed"))


def test_it_has_autograd_of_every_order_and_compiles(toy):
    operator = operator_for(toy)

    def function(*terms):
        return operator(terms, scale=1.5)

    terms = [wide(array[:, :3]).requires_grad_() for array in (A, B, C)]
    assert gradcheck(function, terms) and gradgradcheck(function, terms)
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_close(torch.autograd.grad(compiled(*terms).sum(), terms)[2], torch.full((3, 3), 1.5))
