"""Makes any family's op a PyTorch operator, with autograd from the family's gradient rule. It names no op.

An operator is told the layout of its result, and never infers it: a compiler may change its operands' strides after
tracing, but relies on the result's being those that the fake kernel gave.
"""

import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .. import settings
from ..descriptors import TensorDescriptor
from ..dtypes import as_dtype
from ..engine.bind import error_context
from ..errors import UnsupportedError
from ..family import Operation, Shaped, call_of
from ..family.gradient import Gradient, Step
from ..family.operation import operation_of
from .schema import Schema

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}

_library = torch.library.Library("miopen_py", "DEF")


class _ArrayNamespace(types.SimpleNamespace):
    """PyTorch under the names of the array API standard, which are nearly all its own."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


_XP = _ArrayNamespace(astype=torch.Tensor.to)


@functools.cache
def operator_for(function: Callable[..., Any]) -> "Operator":
    """Registers `torch.ops.miopen_py.<name>` on first use."""
    return Operator(operation_of(function))


class Operator:
    """One op. An operator with a derivative may not write its operands, so updated ones come back as more results."""

    def __init__(self, op: Operation) -> None:
        self._op, self._schema = op, Schema(op)
        self._updated = [operand.name for operand in op.operands if operand.updated]
        self._result_count = len(op.results)
        gradients = op.family.module("gradient").GRADIENTS if op.family.has("gradient") else {}
        self._gradient: Gradient | None = gradients.get(op.function)
        name = _library.define(
            self._schema.text(len(op.results) + len(self._updated)), tags=(torch.Tag.pt2_compliant_tag,)
        )
        self._operator = getattr(torch.ops.miopen_py, name).default
        _library.impl(name, self._compute, "CompositeExplicitAutograd")
        torch.library.register_fake(self._operator, self._fake, lib=_library)
        torch.library.register_autograd(self._operator, self._backward, setup_context=self._save, lib=_library)

    def __call__(self, *arguments: Any, channels_last: bool = False, **keywords: Any) -> Any:
        """Takes the op's own arguments. `torch.compile` traces this."""
        given = self._schema.by_name(arguments, keywords)
        results = self._operator(*self._schema.encode(given), channels_last)
        if not self._updated:
            return results
        for index, name in enumerate(self._updated):
            if given[name] is not None:
                given[name].detach().copy_(results[self._result_count + index])
        return results[0] if self._result_count == 1 else results[: self._result_count]

    def _compute(self, *arguments: Any) -> Any:
        given, channels_last = self._schema.decode(arguments[:-1]), arguments[-1]
        first = self._op.operands[0].name
        if isinstance(given[first], torch.Tensor):  # our ops give the result its layout
            given[first] = given[first].contiguous(memory_format=_format(given[first].ndim, channels_last))
        copies = self._copies_of_updated(given, _first_tensor(arguments))
        given |= {name: copy for name, copy in zip(self._updated, copies, strict=True) if given[name] is not None}
        if torch.are_deterministic_algorithms_enabled() or torch.backends.cudnn.deterministic:
            with settings.options(deterministic=True):
                results = self._op.function(**given)
        else:
            results = self._op.function(**given)
        result, *others = results if type(results) is tuple else (results,)
        return _one_or_several([_laid_out(result, channels_last), *(other.contiguous() for other in others), *copies])

    def _fake(self, *arguments: Any) -> Any:
        op, given, like = self._op, self._schema.decode(arguments[:-1]), _first_tensor(arguments)
        if not (op.integers or any(map(_is_symbolic, arguments))):  # or else only the real kernel can validate
            with error_context(op):
                described = _with_tensors(given, lambda tensor: TensorDescriptor(tensor.shape, tensor.dtype))
                call_of(op.function, **described).problem  # noqa: B018  (this validates it)
        shaped = _with_tensors(given, lambda tensor: Shaped(tensor.shape, as_dtype(tensor.dtype)))
        if op.shapes:
            shapes = op.shapes(**{name: value for name, value in shaped.items() if name not in self._schema.scalars})
        else:
            shapes = [Shaped(like.shape, as_dtype(like.dtype))] * len(op.results)
        results = [
            torch.empty(
                shape,
                dtype=getattr(torch, dtype),
                device=like.device,
                memory_format=_format(len(shape), arguments[-1] and index == 0),
            )
            for index, (shape, dtype) in enumerate(shapes)
        ]
        return _one_or_several([*results, *self._copies_of_updated(given, like)])

    def _copies_of_updated(self, given: Mapping[str, Any], like: Any) -> list[Any]:
        return [
            like.new_empty(0) if given[name] is None else given[name].clone(memory_format=torch.contiguous_format)
            for name in self._updated
        ]

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.options = settings.current.get()._replace(handle=None)  # a handle serves one thread, and may be gone
        ctx.set_materialize_grads(self._gradient is not None and self._gradient.results > 1)
        if self._gradient is None:
            return
        results = output if isinstance(output, tuple) else (output,)
        ctx.mark_non_differentiable(*results[self._gradient.results :])
        given = self._schema.decode(inputs[:-1])
        arrays = {operand.name: given.pop(operand.name) for operand in self._op.operands}
        ctx.parameters, ctx.channels_last = given, inputs[-1]
        ctx.shapes = _with_tensors(arrays, lambda tensor: tensor.shape)
        ctx.needed = [name for name, array in arrays.items() if any(t.requires_grad for t in _tensors(array))]
        uses = self._gradient.uses(given)
        arrays |= dict(zip(self._op.results, results, strict=False))
        saved = {name: arrays[name] for operand in ctx.needed for name in uses.get(operand, ())}
        ctx.saved_lengths = {name: len(array) if isinstance(array, list) else None for name, array in saved.items()}
        ctx.save_for_backward(*(t for array in saved.values() for t in (array if isinstance(array, list) else [array])))
        lists = {operand.name for operand in self._op.operands if operand.is_list}
        named = zip([*self._schema.names, "channels_last"], inputs, strict=True)
        ctx.no_gradients = {name: [None] * len(value) if name in lists else None for name, value in named}

    def _backward(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        name = self._op.name
        if self._gradient is None:
            raise UnsupportedError(f"{name} has no derivative, so {name.removesuffix('_backward')} has no second one")
        if gradients[0] is None:
            return tuple(ctx.no_gradients.values())
        tensors = iter(ctx.saved_tensors)
        saved = {
            name: next(tensors) if length is None else [next(tensors) for _ in range(length)]
            for name, length in ctx.saved_lengths.items()
        }

        def apply(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
            return operator_for(function)(*arguments, channels_last=ctx.channels_last, **keywords)

        own = settings.current.get()  # autograd runs a GPU's work in a thread of its own, which has the defaults
        with settings.using(ctx.options if own == settings.Options() else own):
            step = Step(ctx.needed, saved, ctx.shapes, ctx.parameters, apply, _XP)
            found = self._gradient.backward(step, *gradients[: self._gradient.results])
        pairs = ctx.no_gradients.items()
        return tuple(found.get(name, nothing) if name in ctx.needed else nothing for name, nothing in pairs)


def _format(rank: int, channels_last: bool) -> Any:
    return _CHANNELS_LAST.get(rank, torch.contiguous_format) if channels_last else torch.contiguous_format


def _laid_out(result: Any, channels_last: bool) -> Any:
    """With exactly the fake kernel's strides. Where a shape fits both layouts, the op may have picked either."""
    layout = _format(result.ndim, channels_last)
    return result.contiguous(memory_format=layout).resize_(result.shape, memory_format=layout)


def _one_or_several(results: Sequence[Any]) -> Any:
    return tuple(results) if len(results) > 1 else results[0]


def _is_tensor_list(argument: Any) -> bool:
    return isinstance(argument, list) and all(isinstance(item, torch.Tensor) for item in argument)


def _tensors(argument: Any) -> list[Any]:
    return [argument] if isinstance(argument, torch.Tensor) else argument if _is_tensor_list(argument) else []


def _first_tensor(arguments: Sequence[Any]) -> Any:
    return next(tensor for argument in arguments for tensor in _tensors(argument))


def _with_tensors(given: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    def converted(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return convert(value)
        return [convert(item) for item in value] if _is_tensor_list(value) else value

    return {name: converted(value) for name, value in given.items()}


def _is_symbolic(argument: Any) -> bool:
    if isinstance(argument, torch.Tensor):
        argument = argument.shape
    if isinstance(argument, list | tuple):
        return any(map(_is_symbolic, argument))
    return isinstance(argument, torch.SymInt | torch.SymFloat)
