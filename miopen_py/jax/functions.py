"""Makes any family's op a JAX function, with a reverse-mode derivative from the family's gradient rule."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import settings
from ..descriptors import TensorDescriptor
from ..dtypes import FLOATS
from ..engine.bind import error_context
from ..errors import DTypeError
from ..family import call_of
from ..family.gradient import ArrayNamespace
from ..family.operation import Integers, operation_of
from ..family.record import Record, recorded_call
from .callback import Job, launch

_XP = ArrayNamespace(jnp, matmul=functools.partial(jnp.matmul, precision="highest"))  # its default is TF32


@functools.cache
def function_for(function: Callable[..., Any]) -> Callable[..., Any]:
    op = operation_of(function)

    @functools.wraps(function)
    def for_jax(*arguments: Any, **keywords: Any) -> Any:
        with error_context(op):
            record, given, options = recorded_call(op, arguments, keywords)
            arrays = [_as_array(name, array) for name, array in zip(record.owners, given, strict=True)]
            job, values = _job(record, arrays, options)
        results = _compiled(job)(arrays, values)
        return tuple(results) if len(results) > 1 else results[0]

    for_jax.__module__ = __package__
    return for_jax


def _as_array(name: str, array: Any) -> Any:
    if not isinstance(array, jax.Array | np.ndarray | None):
        raise DTypeError(f"{name}: expected a JAX or NumPy array, not {type(array).__name__}")
    return None if array is None else jnp.asarray(array)


def _job(record: Record, arrays: Sequence[Any], options: settings.Options) -> tuple[Job, dict[str, Any]]:
    """Validate the call. Returns what is fixed when it is compiled, and the scalars that are JAX's arrays."""
    op, given = record.op, record.parameters
    values = {scalar.name: given[scalar.name] for scalar in op.scalars if isinstance(given[scalar.name], jax.Array)}
    stand_ins = {
        scalar.name: np.zeros(value.shape, value.dtype) if isinstance(scalar, Integers) else 1
        for scalar in op.scalars
        if isinstance(value := values.get(scalar.name), jax.core.Tracer)
    }
    concrete = {name: value.tolist() for name, value in values.items() if name not in stand_ins}
    for name, value in given.items():
        if name not in values and any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
            raise DTypeError(f"{name} is traced, but must be known when JAX compiles", "Make it a static argument.")
    tensors = [None if array is None else TensorDescriptor(array.shape, array.dtype) for array in arrays]
    call = call_of(op.function, **record.keywords(tensors) | stand_ins | concrete)
    with error_context(op, lambda: {name: str(t) for name, t in zip(call.names, tensors, strict=True) if t}):
        outputs = (call.problem_of_shapes if stand_ins else call.problem).outputs
    fixed = tuple(item for item in (call.named_parameters | call.named_scalars).items() if item[0] not in values)
    results = tuple(TensorDescriptor(tensor.shape, tensor.dtype) for tensor in outputs)
    return Job(op, fixed, record.nesting, tuple(tensors), results, tuple(call.updated), options), values


@functools.lru_cache(maxsize=1024)
def _compiled(job: Job) -> Callable[..., Any]:
    """`run(arrays, values)`. Under `jit`, XLA drops the gradients that nobody asked for."""
    if job.results[0].dtype not in FLOATS:
        return jax.jit(lambda *arguments: launch(job, *jax.lax.stop_gradient(arguments)))  # type: ignore[no-any-return]
    run = jax.custom_vjp(functools.partial(launch, job))
    wanted = [tensor is not None for tensor in job.tensors]

    def forward(arrays: Sequence[Any], values: dict[str, Any]) -> Any:
        results = run(arrays, values)
        return results, (job.record(values).kept(arrays, results, wanted), values)

    def apply(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        with settings.using(job.options):
            return function_for(function)(*arguments, **keywords)

    def backward(saved: Any, dys: Sequence[Any]) -> Any:
        kept, values = saved
        found = zip(job.record(values).gradients(kept, wanted, dys, apply, _XP), job.tensors, strict=True)
        return [dx.astype(tensor.dtype.numpy) if tensor and dx is not None else None for dx, tensor in found], None

    run.defvjp(forward, backward)
    return jax.jit(run)  # type: ignore[no-any-return]
