"""Moves a model's layers onto our ops and back, by changing their classes."""

import collections
from collections.abc import Iterator
from typing import Any, TypeVar

from torch import nn
from torch.nn.utils import parametrize

from ..errors import DTypeError, UnsupportedError, warn
from .layers import OURS

Module = TypeVar("Module")

THEIRS = {ours: theirs for theirs, ours in OURS.items()}
MAX_CLASSES_NAMED = 5


def convert(model: Module) -> Module:
    """Move a model's convolution, norm, pooling, softmax, recurrent and CTC layers onto our ops, in place.

    Its parameters, buffers, hooks and state dict stay as they are. A subclass of one of those layers may compute
    anything, so it is left alone, with a warning; so are a lazy layer that has yet to run, and an LSTM with
    projections. Calls to `torch.nn.functional` are not seen. `enable` reaches those and the subclasses.

    Args:
        model: A `torch.nn.Module`.

    Returns:
        The same model.

    Raises:
        DTypeError: `model` is no module.
        UnsupportedError: A pooling layer returns indices. Nothing is changed then.
    """
    changes, left = [], collections.defaultdict(list)
    for path, layer, kind in _layers("convert", model):
        if kind in OURS and "forward" not in vars(layer) and not getattr(layer, "proj_size", 0):
            if getattr(layer, "return_indices", False):
                raise UnsupportedError(
                    f"convert: {path} returns indices, and our pooling keeps none",
                    "Nothing was changed. Convert the other parts of the model one by one.",
                )
            changes.append((layer, OURS[kind]))
        elif issubclass(getattr(layer, "cls_to_become", None) or kind, tuple(OURS)) and kind not in THEIRS:
            left[kind.__name__].append(path)
    if left:
        warn(f"these customized or lazy layers stay on PyTorch: {_listed(left)}")
    for layer, ours in changes:
        _become(layer, ours)
    return model


def revert(model: Module) -> Module:
    """Undo `convert`, in place.

    Args:
        model: A `torch.nn.Module`.

    Returns:
        The same model, whose layers have PyTorch's classes again.

    Raises:
        DTypeError: `model` is no module.
    """
    for _, layer, kind in _layers("revert", model):
        if kind in THEIRS:
            _become(layer, THEIRS[kind])
    return model


def _layers(function: str, model: Any) -> Iterator[tuple[str, Any, type]]:
    if not isinstance(model, nn.Module):
        raise DTypeError(f"{function} takes a torch.nn.Module, not {type(model).__name__}")
    for path, layer in model.named_modules():
        yield path or "the model", layer, parametrize.type_before_parametrizations(layer)


def _become(layer: Any, kind: type) -> None:
    if parametrize.is_parametrized(layer):  # it has a class of its own, which holds a property for each tensor
        kind = type(type(layer).__name__, (kind,), dict(vars(type(layer))))
    layer.__class__ = kind


def _listed(paths_by_class: dict[str, list[str]]) -> str:
    parts = [
        f"{paths[0]}{f' and {len(paths) - 1} more' if paths[1:] else ''} ({name})"
        for name, paths in paths_by_class.items()
    ]
    others = len(parts) - MAX_CLASSES_NAMED
    if others > 0:
        parts[MAX_CLASSES_NAMED:] = [f"and layers of {others} more classes"]
    return ", ".join(parts)
