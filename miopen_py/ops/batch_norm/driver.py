"""MIOpenDriver's `bnorm` command."""

import math
from collections.abc import Mapping
from typing import Any

from ...descriptors import TensorDescriptor
from ...dtypes import DType
from ...family import call_of
from ...family.driver import IMAGE_FLAGS, SUFFIXES, Command, Grammar, Reader, Reading
from ...raw.binding import Version
from ..activation import driver as activations
from . import batch_norm, batch_norm_backward, batch_norm_training
from .problem import BatchNorm

FLAGS = f"""n batchsize=32 {IMAGE_FLAGS} D in_d=0 m mode=0|1 F forw=0|1|2 b back=0|1 s save=0|1 r run=0|1 L layout=
    A alpha=1. B beta=0. f activ_mode=0 x activ_alpha=1. y activ_beta=1. z activ_gamma=1. I inverse_variance=0"""
LOGGER_MENDED: Version = (3, 5, 1)  # before it, the logger wrote -s for -r, and -r for -s


def command(problem: BatchNorm) -> str | None:
    if problem.dtype not in SUFFIXES or problem.parameter_dtypes[0] != DType.float32 or problem.is_empty:
        return None
    n, c, *spatial = problem.outputs[0].shape
    *depth, h, w = [1] * (2 - len(spatial)) + spatial
    axes = "DHW" if depth else "HW"
    directions = {
        "inference": "-F 2 -b 0 -r 1",
        "training": f"-F 1 -b 0 -s 1 -r {int(problem.updates_statistics)}",
        "backward": "-F 0 -b 1 -s 1",
    }
    return (
        f"MIOpenDriver bnorm{SUFFIXES[problem.dtype]} -n {n} -c {c} {f'-D {depth[0]} ' if depth else ''}"
        f"-H {h} -W {w} -m 1 {directions[problem.direction]} "
        f"--layout {f'N{axes}C' if problem.channels_last else f'NC{axes}'} -t 1"
    )


def operands(image: TensorDescriptor, spatial: bool) -> tuple[TensorDescriptor, TensorDescriptor]:
    """x as our batch norm takes it, and a parameter. Per activation, every element of an image is a channel."""
    x = image if spatial else TensorDescriptor((image.shape[0], math.prod(image.shape[1:])), image.dtype)
    return x, TensorDescriptor(x.shape[1:2], DType.float32)


def _is_swapped(given: Mapping[str, Any], release: Version | None) -> bool | None:
    """Whether the logger wrote -s for -r, and -r for -s. None if nothing tells."""
    if given.get("save") == given.get("run") or "inverse_variance" in given:  # only newer loggers write -I
        return False
    if given.get("back"):  # which has only saved statistics
        return "run" in given
    if given.get("forw") == 2:  # which has only running ones
        return "save" in given
    return None if release is None else release < LOGGER_MENDED


def _as_meant(logged: Command, release: Version | None) -> Command:
    given = logged.given()
    if _is_swapped(given, release) is False:
        return logged
    return logged.changed(save=given.get("run", 0), run=given.get("save", 0))


def _read(reader: Reader) -> Reading:
    flags = reader.flags
    image = reader.image(3 if flags["in_d"] else 2, "layout")
    (x, vector), backward = operands(image, flags["mode"]), flags["back"] and not flags["forw"]
    if flags["forw"] == 2:
        calls = [call_of(batch_norm, x, vector, vector, vector, vector)]
    elif backward:
        calls = [call_of(batch_norm_backward, x, x, vector, vector, vector)]
    else:
        running = vector if flags["run"] else None
        calls = [call_of(batch_norm_training, x, vector, vector, running, running)]
    if flags["activ_mode"]:
        step = activations.applied(activations.read_function(reader, "activ_mode", "activ_"), x, backward)
        calls = [step, *calls] if backward else [*calls, step]
    if flags["back"] and flags["forw"]:
        reader.ignored("with -F, the driver ignores -b 1", "For the backward pass, give -F 0 -b 1.")
    if reader.logged and _is_swapped(reader.given, reader.release) is None:
        reader.lossy(
            "the log does not name MIOpen's release, so -s and -r are swapped, as those before ROCm 7.2 wrote them. "
            "That decides only whether running statistics are updated",
            "With MIOPEN_LOG_LEVEL=5, the log names the release.",
        )
    reader.ignore_scaling()
    return {"x": image, "scale": vector, "y": image}, calls


GRAMMARS = [
    Grammar(
        name="bnorm",
        flags=FLAGS,
        idle_flags="P printconv= Q ping_pong_buffers=",
        late_flag="back",
        other_names={"bnormfp16fp32": DType.float16, "bnormbfp16fp32": DType.bfloat16},
        as_meant=_as_meant,
        read=_read,
    )
]
