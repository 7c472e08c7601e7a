"""What a command stands for: the tensors that MIOpenDriver would build, and calls of our ops on them."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import miopen_py as mi

from ..descriptors import ActivationDescriptor, TensorDescriptor
from ..descriptors.activation import FIELDS, KINDS, MODES
from ..dtypes import DType
from ..errors import Error
from ..layouts import Ints, ceil_div
from ..ops.call import Call, split
from ..ops.conv import solvers
from .findings import Finding, last_resort
from .grammar import DEFAULTS, SPELLINGS, Command, CommandError
from .text import printable, quoted

FUSIONS = ("cbna", "cna", "na", "cn", "cba", "ca", "cb")  # convolution, bias, batch norm, activation
FILE_FLAGS = ("in_data", "out_data", "weights", "in_bias", "dout_data")
# A flag that every MIOpen prints late in a logged command.
LATE_FLAGS = {"conv": "forw", "bnorm": "back", "softmax": "beta", "pool": "forw", "activ": "gamma"}

Tensors = dict[str, TensorDescriptor]


class Workload(NamedTuple):
    command: str
    tensors: Tensors
    calls: tuple[Call, ...]
    findings: tuple[Finding, ...]  # about the command's text; those about its tensors come with the report

    @property
    def flops(self) -> int:
        return sum(call.problem.flops for call in self.calls)


def call_of(op: Callable[..., Any], *arguments: Any, **keywords: Any) -> Call:
    """A call with descriptors for its arrays."""
    operation, tensors, parameters, _ = split(op, arguments, keywords)
    return Call(operation, tuple(tensors), parameters)


def of(command: Command, logged: bool = False) -> Workload:
    """Raises CommandError unless the problem is valid."""
    reader = _Reader(_as_meant(command) if logged else command, logged)
    try:
        tensors, calls = getattr(reader, command.family.lower())()
        for call in calls:
            call.problem  # noqa: B018  (validates it)
    except CommandError:
        raise
    except Error as error:
        raise CommandError(f"not a valid problem: {printable(error.rule)}") from None
    return Workload(str(reader.command), tensors, tuple(calls), tuple(reader.findings))


def _as_meant(command: Command) -> Command:
    """Mend the flags that MIOpen's logger writes otherwise than its driver reads them."""
    given = command.given()
    if command.family == "conv" and given.get("mode") == "trans" and "out_channels" in given:
        return command.changed(out_channels=given["out_channels"] * max(given.get("group_count", 1), 1))
    if command.family == "bnorm" and "inverse_variance" not in given and given.get("save") != given.get("run"):
        return command.changed(save=given.get("run", 0), run=given.get("save", 0))  # versions that print -I are right
    if command.family == "pool" and given.get("forw") == 0:
        return command.changed(forw=2)
    return command


class _Reader:
    """One method for each family of commands."""

    def __init__(self, command: Command, logged: bool) -> None:
        self.command, self.logged, self.dtype = command, logged, command.dtype
        self.given = command.given()
        self.flags = DEFAULTS[command.family] | self.given
        self.findings: list[Finding] = []
        if files := [self.shown(name) for name in FILE_FLAGS if self.flags.get(name)]:
            self.ignored(f"the data file of {', '.join(files)} is not read", "Load the data, and pass it to the repro.")
        if logged and (late := LATE_FLAGS.get(command.family)) and late not in self.given:
            self.lossy(f"the line lacks {self.shown(late)}, so it may be cut short", "Check it against the whole log.")

    def shown(self, name: str) -> str:
        return SPELLINGS[self.command.family][f"--{name}"].shown

    def ignored(self, message: str, fix: str) -> None:
        self.findings.append(Finding("ignored-flag", message, fix))

    def lossy(self, message: str, fix: str) -> None:
        self.findings.append(Finding("lossy-log", message, fix))

    def numbers(self, *names: str, least: int = 1) -> Ints:
        for name in names:
            if self.flags[name] < least:
                raise CommandError(f"{self.shown(name)} must be at least {least}, not {self.flags[name]}")
        return tuple(self.flags[name] for name in names)

    def per_axis(self, prefix: str, axes: int, least: int = 1) -> Ints:
        return self.numbers(*(f"{prefix}_{axis}" for axis in "dhw"[-axes:]), least=least)

    def image(self, axes: int = 2, layout: str = "") -> TensorDescriptor:
        return self.tensor((*self.numbers("batchsize", "in_channels"), *self.per_axis("in", axes)), layout)

    def tensor(self, shape: Ints, layout: str = "", dtype: DType | None = None) -> TensorDescriptor:
        """`layout` names the flag that holds it."""
        return TensorDescriptor(shape, dtype or self.dtype, layout=self.flags.get(layout) or None)

    def directions(self, forward: Call, backward: Call) -> list[Call]:
        return [[forward, backward], [forward], [backward]][int(self.flags["forw"])]

    def unscaled(self) -> None:
        if (self.flags["alpha"], self.flags["beta"]) != (1, 0):
            self.ignored(
                "alpha and beta ask for alpha * result + beta * y, but our ops give the result alone",
                "Scale it afterwards. MIOpen honours them in softmax, and refuses them in batch norm.",
            )

    def activation(self, mode: str, prefix: str = "") -> ActivationDescriptor:
        if not 0 <= self.flags[mode] < len(MODES):
            raise CommandError(f"{self.shown(mode)} must be from 0 to {len(MODES) - 1}, not {self.flags[mode]}")
        kind = MODES[self.flags[mode]]
        taken = FIELDS[: len(KINDS[kind].defaults)]
        return ActivationDescriptor(kind, **{name: self.flags[prefix + name] for name in taken})

    def activated(self, x: TensorDescriptor, function: ActivationDescriptor, backward: bool = False) -> Call:
        values = {name: getattr(function, name) for name in FIELDS[: len(KINDS[function.kind].defaults)]}
        if backward:
            return call_of(mi.activation_backward, x, x, function.kind, **values)
        return call_of(mi.activation, x, function.kind, **values)

    def window(self, axes: int, transposed: bool = False) -> tuple[TensorDescriptor, TensorDescriptor, dict[str, Any]]:
        """A convolution's x, weight and parameters."""
        x, window = self.image(axes, "in_layout"), self.per_axis("fil", axes)
        (c, k), groups = self.numbers("in_channels", "out_channels"), max(self.flags["group_count"], 1)
        if c % groups or k % groups:
            raise CommandError(f"{groups} groups (-g) do not divide both {c} input and {k} output channels (-c, -k)")
        w = self.tensor((c, k // groups, *window) if transposed else (k, c // groups, *window), "fil_layout")
        stride, dilation = self.per_axis("conv_stride", axes), self.per_axis("dilation", axes)
        padding, mode = self.per_axis("pad", axes, least=0), self.flags["pad_mode"]
        if (
            mode in ("same", "valid")
            and self.command.family == "conv"
            and (transposed or min(*map(max, [dilation, window])) > 1)
        ):
            self.ignored(f"the driver ignores -z {mode} when transposed or dilated", "Give the padding with -p and -q.")
        elif mode == "same":  # the driver rounds an odd total down
            padding = tuple(max(f - (n % s or s), 0) // 2 for n, f, s in zip(x.shape[2:], window, stride, strict=True))
        elif mode == "valid":
            padding = (0,) * axes
        given = {"stride": (stride, 1), "padding": (padding, 0), "dilation": (dilation, 1)}
        geometry = {name: values for name, (values, usual) in given.items() if set(values) != {usual}}
        return x, w, {**geometry, "groups": groups}

    def conv(self) -> tuple[Tensors, list[Call]]:
        flags, axes, transposed = self.flags, self.flags["spatial_dim"], self.flags["mode"] == "trans"
        x, w, geometry = self.window(axes, transposed)
        result = DType.int32 if self.dtype == DType.int8 else self.dtype
        bias = TensorDescriptor([flags["out_channels"]], result) if flags["bias"] else None
        if transposed:
            extra = self.per_axis("trans_output_pad", axes, least=0)
            if any(pad >= stride for pad, stride in zip(extra, self.per_axis("conv_stride", axes), strict=True)):
                raise CommandError(f"MIOpen needs the output padding, {extra}, to be below the stride")
            forward = call_of(mi.conv_transpose, x, w, bias, output_padding=extra if any(extra) else 0, **geometry)
        else:
            forward = call_of(mi.conv, x, w, bias, **geometry)
        y = self.tensor(forward.problem.outputs[0].shape, "out_layout", result)
        bits = flags["forw"] or 7
        if self.dtype == DType.int8:
            if not bits & 1:
                raise CommandError("MIOpen's int8 convolution is forward only; pass -F 1")
            bits = 1
        calls = [forward] * (bits & 1)
        if bits & 2:
            data = (mi.conv, y, w) if transposed else (mi.conv_backward_data, y, w, x.shape)
            calls.append(call_of(*data, **geometry))
        if bits & 4:
            calls.append(call_of(mi.conv_backward_weights, *((x, y) if transposed else (y, x)), w.shape, **geometry))
            calls += [call_of(mi.conv_backward_bias, y)] if bias else []
        self.conv_remarks()
        return {"x": x, "w": w, **({"bias": bias} if bias else {}), "y": y}, calls

    def conv_remarks(self) -> None:
        flags = self.flags
        for name in ("in_cast_type", "wei_cast_type", "out_cast_type"):
            if flags[name] not in ("", "-1"):
                raise CommandError(f"{self.shown(name)} casts to {quoted(flags[name])}, and our ops have no casts")
        if flags["spatial_dim"] == 2 and max(self.given.get("in_d", 1), self.given.get("fil_d", 1)) > 1:
            self.ignored("the depth is ignored, since this convolution is 2-D", "Add --spatial_dim 3.")
        if flags["tensor_vect"]:
            self.ignored("-Z asks for vectorized channels, but these tensors are plain", "Only speed differs.")
        if self.logged and flags["mode"] == "trans" and max(self.per_axis("conv_stride", flags["spatial_dim"])) > 1:
            self.lossy("MIOpen does not log output padding, so it is taken as 0", "If there was any, add -Y and -X.")
        solver = flags["solution"][:60]
        if (number := solvers.number_of(f"solver {solver}" if solver.isdecimal() else solver)) in solvers.NAIVE:
            self.findings.append(last_resort(f"the command runs {solvers.name_of(number or 0)}"))

    def normalized(self, x: TensorDescriptor, spatial: bool) -> tuple[TensorDescriptor, TensorDescriptor]:
        """x as our batch norm takes it, and a parameter. Per activation, every element of an image is a channel."""
        x = x if spatial else TensorDescriptor((x.shape[0], math.prod(x.shape[1:])), x.dtype)
        return x, TensorDescriptor(x.shape[1:2], DType.float32)

    def bnorm(self) -> tuple[Tensors, list[Call]]:
        flags = self.flags
        image = self.image(3 if flags["in_d"] else 2, "layout")
        (x, p), backward = self.normalized(image, flags["mode"]), flags["back"] and not flags["forw"]
        if flags["forw"] == 2:
            calls = [call_of(mi.batch_norm, x, p, p, p, p)]
        elif backward:
            calls = [call_of(mi.batch_norm_backward, x, x, p, p, p)]
        else:
            calls = [call_of(mi.batch_norm_training, x, p, p, *[p, p] * flags["run"])]
        if flags["activ_mode"]:
            step = self.activated(x, self.activation("activ_mode", "activ_"), backward)
            calls = [step, *calls] if backward else [*calls, step]
        if flags["back"] and flags["forw"]:
            self.ignored("with -F, the driver ignores -b 1", "For the backward pass, give -F 0 -b 1.")
        self.unscaled()
        return {"x": image, "scale": p, "y": image}, calls

    def softmax(self) -> tuple[Tensors, list[Call]]:
        image, log = self.image(), self.flags["algorithm"] == 2
        x = image if self.flags["mode"] else self.tensor((image.shape[0], math.prod(image.shape[1:]), 1, 1))
        if self.flags["algorithm"] == 0:
            message = "the fast algorithm does not subtract the row's maximum, so large values overflow to NaN"
            self.findings.append(Finding("unsafe", message, "Use -a 1, as the replay does."))
        self.unscaled()
        calls = self.directions(call_of(mi.softmax, x, 1, log=log), call_of(mi.softmax_backward, x, x, 1, log=log))
        return {"x": image, "y": image}, calls

    def activ(self) -> tuple[Tensors, list[Call]]:
        x, function = self.image(), self.activation("mode")
        if function.kind == "tanh" and not function.alpha * function.beta:
            message = "MIOpen's tanh is beta * tanh(alpha * x), so with these parameters every result is 0"
            self.findings.append(Finding("unsafe", message, "Set alpha and beta to 1."))
        return {"x": x, "y": x}, self.directions(self.activated(x, function), self.activated(x, function, True))

    def described(self, name: str) -> TensorDescriptor:
        """From a flag of the form NxCxHxW[,strides or layout]."""
        lengths = r"([0-9]{1,18}(?:x[0-9]{1,18}){3,4})"
        found = re.fullmatch(rf"{lengths}(?:,(?:{lengths}|([A-Za-z]+)))?", self.flags[name])
        shape, strides = (
            [int(n) for n in (part or "").split("x") if n] for part in (found.groups()[:2] if found else ("", ""))
        )
        if not found or 0 in shape + strides:
            wanted = "4 or 5 lengths above 0, as in 2x3x8x8, then perhaps a comma and strides or a layout"
            raise CommandError(f"{self.shown(name)} must be {wanted}, not {quoted(self.flags[name])}")
        return TensorDescriptor(shape, self.dtype, strides or None, found[3])

    def pooled_image(self) -> TensorDescriptor:
        flags = self.flags
        for old, new in (("in_w", "input"), ("in_h", "doutput")):  # -W and -H were lengths before there was --input
            if re.fullmatch("[0-9]{1,18}", flags[new]):
                flags[old], flags[new] = int(flags[new]), ""
        if not flags["input"]:
            return self.image(3 if flags["in_d"] > 1 else flags["spatial_dim"])
        if {"batchsize", "in_channels"} & self.given.keys():
            raise CommandError("--input gives the shape, so -n and -c, which older drivers took, cannot go with it")
        return self.described("input")

    def pool(self) -> tuple[Tensors, list[Call]]:
        flags, x = self.flags, self.pooled_image()
        axes, largest = x.ndim - 2, flags["mode"] == "max"
        window, stride = self.per_axis("win", axes), self.per_axis("pool_stride", axes)
        keywords: dict[str, Any] = {"stride": stride, "padding": self.per_axis("pad", axes, least=0)}
        keywords |= {} if largest else {"count_include_pad": flags["mode"] == "avg_in"}
        forward = call_of(mi.max_pool if largest else mi.avg_pool, x, window, **keywords)
        shape = forward.problem.outputs[0].shape
        layout = flags["input"].partition(",")[2]
        y = self.described("output") if flags["output"] else None
        y = y or TensorDescriptor(shape, self.dtype, layout=layout if layout.isalpha() else None)
        if self.logged and not flags["output"]:  # the log leaves y out, and frameworks keep the layout
            y = forward.problem.outputs[0]
        wanted = y.shape[2:]
        if flags["pad_mode"] != "default":
            lost = [(f - 1) * (flags["pad_mode"] == "valid") for f in window]
            wanted = tuple(ceil_div(n - less, s) for n, less, s in zip(x.shape[2:], lost, stride, strict=True))
        if (asked := (*y.shape[:2], *wanted)) != shape:
            raise CommandError(f"-z or --output asks for y of {asked}, but the window and the padding give {shape}")
        op, like = (mi.max_pool_backward, x) if largest else (mi.avg_pool_backward, x.shape)
        indexed = math.prod(x.shape[2:] if flags["index_position"] or axes == 3 else window)
        bits = int(flags["index_type"].removeprefix("miopenIndexUint"))
        if largest and flags["forw"] != 1 and indexed >= 2**bits - 1:
            message = f"{bits}-bit indices{', the default,' * (bits == 8)} cannot tell {indexed:,} positions apart"
            fix = "Set the index type to miopenIndexUint32 (-I), or MIOpen fails with UnknownError. It is not logged."
            self.findings.append(Finding("overflow", message, fix))
        return {"x": x, "y": y}, self.directions(forward, call_of(op, y, like, window, **keywords))

    def cbainfer(self) -> tuple[Tensors, list[Call]]:
        flags, steps, calls = self.flags, FUSIONS[self.flags["fusion_mode"]], []
        if self.logged:
            if steps == "na" and "activMode" in self.given:  # there, the logger's -m is the batch norm's mode
                self.command = self.command.changed(activMode=3, bnMode=int(bool(flags["activMode"])))
                flags |= self.command.given()
            self.lossy(
                "MIOpen logs neither a fusion's activation nor its data type truly: through 3.4, bfloat16 prints as "
                "CBAInferfp16 and float16 as CBAInfer",
                "Mend the name, and give the activation with -m (ReLU is assumed) and batch norm's mode with -M.",
            )
        function, tensors = self.activation("activMode"), {"x": self.image(2, "in_layout")}
        y = tensors["x"]
        if "c" in steps:
            x, tensors["w"], geometry = self.window(2)
            if "b" in steps:
                tensors["bias"] = self.tensor(tensors["w"].shape[:1])
            if steps in ("cba", "ca"):
                geometry["activation"] = function if KINDS[function.kind].defaults else function.kind
            calls.append(call_of(mi.conv, x, tensors["w"], tensors.get("bias"), **geometry))
            y = self.tensor(calls[0].problem.outputs[0].shape, "out_layout")
        if "n" in steps:
            x, p = self.normalized(y, flags["bnMode"])
            calls.append(call_of(mi.batch_norm, x, p, p, p, p))
            calls += [self.activated(y, function)] * ("a" in steps)
        return tensors | {"y": y}, calls
