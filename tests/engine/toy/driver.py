from miopen_py.family import call_of
from miopen_py.family.driver import SUFFIXES, Grammar

from . import scaled_sum


def command(problem):
    y = problem.outputs[0]
    return (
        f"MIOpenDriver toysum{SUFFIXES[y.dtype]} -n {len(problem.inputs)} -l {y.size}" if y.dtype in SUFFIXES else None
    )


def _read(reader):
    x, (count,) = reader.tensor(reader.numbers("length")), reader.numbers("terms")
    return {"x": x, "y": x}, [call_of(scaled_sum, [x] * count, scale=reader.flags["alpha"])]


GRAMMARS = [Grammar(name="toysum", flags="n terms=2 l length=8 A alpha=1.", read=_read)]
