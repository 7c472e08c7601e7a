from dataclasses import dataclass

from miopen_py import ShapeError
from miopen_py.descriptors.tensor import packed_like
from miopen_py.dtypes import FLOATS
from miopen_py.family import Problem, require_dtype, require_like


@dataclass(frozen=True)
class Sum(Problem):
    @property
    def flops(self):
        return len(self.inputs) * self.outputs[0].size


def scaled_sum(terms):
    if not terms:
        raise ShapeError("terms is empty")
    require_dtype("terms[0]", terms[0], FLOATS)
    for index, term in enumerate(terms):
        require_like(f"terms[{index}]", term, terms[0].shape, terms[0].dtype)
    return Sum((packed_like(terms[0]),) * len(terms), (packed_like(terms[0]),))
