"""The types in the ops' signatures."""

from collections.abc import Sequence
from typing import Any, TypeVar

from ..settings import Backend as Backend

Array = Any  # a framework's array, a DeviceArray, or any other DLPack producer
ArrayT = TypeVar("ArrayT")  # the first array of a call, whose type the results have

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]
