"""How one of our ops becomes a PyTorch operator.

An operator is told the layout of its result, and never infers it: a compiler may change its operands' strides after
tracing, but relies on the result's being those that the fake kernel gave.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import settings
from ..descriptors import TensorDescriptor
from ..errors import UnsupportedError
from ..ops.call import Call, blaming, frozen, split

Run = Callable[..., Any]  # (op, channels_last, *arguments, **keywords)

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}

_library = torch.library.Library("miopen_py", "DEF")


def define(
    schema: str,
    compute: Callable[..., Any],
    results: Callable[..., Any],
    save: Callable[[Any, Sequence[Any], Any], None] | None = None,
    backward: Callable[[Any, Any], Sequence[Any]] | None = None,
) -> Any:
    """Register `torch.ops.miopen_py.<name>`, and return it.

    compute(run, *arguments) calls our op through `run`.
    results(*arguments) makes empty results; sizes may be symbolic.
    save(ctx, arguments, result) keeps what `backward` needs.
    backward(ctx, gradient) takes the first result's gradient to those of the leading arguments.
    """
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))

    def fake(*arguments: Any) -> Any:
        if not any(map(_symbolic, arguments)):  # otherwise the real kernel is the first to see what is invalid
            compute(_validate, *arguments)
        return results(*arguments)

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.options = settings.thread.options._replace(handle=None)  # a handle serves one thread, and may be gone
        ctx.set_materialize_grads(False)
        if save:
            save(ctx, inputs, output)

    def differentiate(ctx: Any, gradient: Any, *others: Any) -> tuple[Any, ...]:
        if backward is None:
            raise UnsupportedError(f"{name} has no derivative, so {name.removesuffix('_backward')} has no second one")
        own = settings.thread.options
        if own == settings.Options():  # autograd runs a GPU's work in a thread of its own
            settings.thread.options = ctx.options
        try:
            gradients = () if gradient is None else backward(ctx, gradient)
        finally:
            settings.thread.options = own
        return (*gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients)))

    operator = getattr(torch.ops.miopen_py, name).default
    _library.impl(name, functools.partial(compute, _run), "CompositeExplicitAutograd")
    torch.library.register_fake(operator, fake, lib=_library)
    torch.library.register_autograd(operator, differentiate, setup_context=setup_context, lib=_library)
    return operator


def empty(like: Any, shape: Sequence[Any], channels_last: bool) -> Any:
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=_format(len(shape), channels_last))


def _format(rank: int, channels_last: bool) -> Any:
    return _CHANNELS_LAST.get(rank, torch.contiguous_format) if channels_last else torch.contiguous_format


def _run(op: Callable[..., Any], channels_last: bool, first: Any, *arguments: Any, **keywords: Any) -> Any:
    first = first.contiguous(memory_format=_format(first.ndim, channels_last))  # our ops give the result its layout
    if torch.are_deterministic_algorithms_enabled() or torch.backends.cudnn.deterministic:
        with settings.options(deterministic=True):
            results = op(first, *arguments, **keywords)
    else:
        results = op(first, *arguments, **keywords)
    if type(results) is tuple:
        return (_laid_out(results[0], channels_last), *results[1:])
    return _laid_out(results, channels_last)


def _laid_out(result: Any, channels_last: bool) -> Any:
    """With exactly the strides that `empty` gives. Where a shape fits both layouts, the op may have picked either."""
    layout = _format(result.ndim, channels_last)
    return result.contiguous(memory_format=layout).resize_(result.shape, memory_format=layout)


def _validate(function: Callable[..., Any], channels_last: bool, *arguments: Any, **keywords: Any) -> None:
    """Raise what the op would raise, without data."""
    op, arrays, parameters, _ = split(function, arguments, keywords)
    with blaming(op, dict):
        tensors = tuple(None if t is None else TensorDescriptor(t.shape, t.dtype) for t in arrays)
        _ = Call(op, tensors, frozen(parameters)).problem


def _symbolic(argument: Any) -> bool:
    if isinstance(argument, torch.Tensor):
        argument = argument.shape
    if isinstance(argument, list | tuple):
        return any(map(_symbolic, argument))
    return isinstance(argument, torch.SymInt | torch.SymFloat)
