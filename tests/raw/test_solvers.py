import ctypes

import pytest

from miopen_py.raw import binding, loader, solvers


def registered_solvers():
    """MIOpen's own registry, read through its C++ class `miopen::solver::Id`."""
    library = ctypes.CDLL(loader.miopen().path)
    names = {}
    for number in range(1, 1000):
        solver, text = (ctypes.c_uint64 * 2)(), (ctypes.c_uint64 * 4)()  # an Id, and a std::string
        library["_ZN6miopen6solver2IdC1Em"](solver, ctypes.c_uint64(number))
        library["_ZNK6miopen6solver2Id8ToStringB5cxx11Ev"](text, solver)
        names[number] = ctypes.string_at(text[0], text[1]).decode()
    return {number: name for number, name in names.items() if not name.startswith("INVALID")}


@pytest.mark.vgpu
@pytest.mark.once
def test_every_solver_of_the_loaded_library_has_its_name():
    registered = registered_solvers()
    renamed = solvers.NAMES_IN_3_4 if binding.version() < (3, 5, 0) else {}

    assert len(registered) > 150
    assert {number: renamed.get(number, solvers.name_of(number)) for number in registered} == registered
    assert [solvers.number_of(name) for name in registered.values()] == list(registered)


def test_the_solvers_of_3_6_have_names_and_no_two_share_one():
    assert [solvers.name_of(number) for number in (185, 217)] == ["ConvDepthwiseFwd2D", "ConvHipDirectFwd"]
    assert [solvers.number_of(name) for name in solvers.NAMES.values()] == list(solvers.NAMES)


def test_an_unknown_solver_goes_by_its_number():
    assert solvers.name_of(139) == "ConvWinoFuryRxS<2-3>"
    assert solvers.name_of(999) == "solver 999"
    assert solvers.number_of("solver 999") == solvers.number_of("999") == 999
    assert [solvers.number_of(name) for name in ("", "Banana", "solver ", "solver -1")] == [None] * 4
