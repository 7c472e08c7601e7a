"""MIOpenDriver's command line: its names, its flags and their values. Nothing here is ever given to a shell."""

import math
import re
import shlex
from typing import Any, NamedTuple

from ..dtypes import DType
from ..errors import Error
from .text import quoted


class CommandError(Error, ValueError):
    """A command cannot be read, or stands for no valid problem."""


# Each flag is `short long=default`; a short name of . is none. The default tells the type: an integer, a real number,
# the first of some choices, or any text. Flags that only older or newer drivers have are here too.
_IMAGE = "c in_channels=3 H in_h=32 W in_w=32"
_WINDOW = """k out_channels=32 y fil_h=3 x fil_w=3 p pad_h=0 q pad_w=0 u conv_stride_h=1 v conv_stride_w=1
    l dilation_h=1 j dilation_w=1 g group_count=1 r pad_val=0"""
_FLAGS = {
    "conv": f"""n batchsize=100 {_IMAGE} {_WINDOW} ! in_d=32 @ fil_d=3 $ pad_d=0 # conv_stride_d=1 ^ dilation_d=1
        _ spatial_dim=2|3 m mode=conv|trans F forw=0|1|2|3|4|5|6|7 I in_layout= f fil_layout= O out_layout=
        Y trans_output_pad_h=0 X trans_output_pad_w=0 % trans_output_pad_d=0 z pad_mode=default|same|valid b bias=0
        S solution= Z tensor_vect=0 L vector_length=1 U in_cast_type= R wei_cast_type= T out_cast_type=
        d in_data= e weights= a in_bias= D dout_data= M math_type=0""",
    "bnorm": f"""n batchsize=32 {_IMAGE} D in_d=0 m mode=0|1 F forw=0|1|2 b back=0|1 s save=0|1 r run=0|1 L layout=
        A alpha=1. B beta=0. f activ_mode=0 x activ_alpha=1. y activ_beta=1. z activ_gamma=1. I inverse_variance=0""",
    "softmax": f"n batchsize=100 {_IMAGE} a algorithm=1|0|2 m mode=1|0 A alpha=1. B beta=0. F forw=0|1|2",
    "pool": """W input= D dinput= O output= H doutput= y win_h=3 x win_w=3 Z win_d=3 p pad_h=0 q pad_w=0 o pad_d=0
        v pool_stride_h=1 u pool_stride_w=1 s pool_stride_d=1 m mode=max|avg|avg_in M index_position=0|1
        I index_type=miopenIndexUint8|miopenIndexUint16|miopenIndexUint32|miopenIndexUint64
        z pad_mode=default|same|valid r pad_val=0 F forw=0|1|2 j in_data= k out_data=
        n batchsize=100 c in_channels=3 d in_d=1 . in_h=32 . in_w=32 . spatial_dim=2|3""",
    "activ": f"n batchsize=100 {_IMAGE} m mode=3 A alpha=1. B beta=1. G gamma=1. F forw=0|1|2",
    "CBAInfer": f"""F fusion_mode=0|1|2|3|4|5|6 n batchsize=32 {_IMAGE} {_WINDOW} m activMode=3 M bnMode=0|1
        A alpha=1. B beta=0. G gamma=1. z pad_mode=conv|same|valid|default . in_layout= . fil_layout= . out_layout=""",
}
# These say how to time, check or print, and leave the problem as it is.
_IDLE = "V verify= t time= w wall= i iter= & tuning_policy= . gpubuffer_check="
_ALSO_IDLE = {
    "conv": "s search= G gpualloc= P printconv= o dump_output= C verification_cache=",
    "bnorm": "P printconv= Q ping_pong_buffers=",
    "pool": "P print= l dump_root=",
    "CBAInfer": "s search= P printconv= D dot_graph=",
}
_SUFFIXES = {"": DType.float32, "fp16": DType.float16, "bfp16": DType.bfloat16}

NAMES = {family + suffix: (family, dtype) for family in _FLAGS for suffix, dtype in _SUFFIXES.items()} | {
    "convint8": ("conv", DType.int8),
    "bnormfp16fp32": ("bnorm", DType.float16),
    "bnormbfp16fp32": ("bnorm", DType.bfloat16),
}
FAMILIES = tuple(_FLAGS)
OTHER_FAMILIES = ("rnn", "lrn", "gemm", "ctc", "dropout", "reduce", "tensorop", "layernorm", "groupnorm")


class Flag(NamedTuple):
    long: str
    shown: str
    default: str
    idle: bool


def _spellings(family: str) -> dict[str, Flag]:
    flags = {}
    for idle, text in ((False, _FLAGS[family]), (True, f"{_IDLE} {_ALSO_IDLE.get(family, '')}")):
        for short, long, default in re.findall(r"(\S) (\w+)=(\S*)", text):
            flags[f"--{long}"] = Flag(long, f"--{long}" if short == "." else f"-{short} (--{long})", default, idle)
            if short != ".":
                flags[f"-{short}"] = flags[f"--{long}"]
    return flags


SPELLINGS = {family: _spellings(family) for family in _FLAGS}


class Command(NamedTuple):
    """A command's name and the flags that bear on its problem, as they were written."""

    name: str
    flags: tuple[tuple[str, str], ...]

    @property
    def family(self) -> str:
        return NAMES[self.name][0]

    @property
    def dtype(self) -> DType:
        return NAMES[self.name][1]

    def given(self) -> dict[str, Any]:
        """The values by long name. The last repeat wins."""
        known = SPELLINGS[self.family]
        last = {known[spelling]: text for spelling, text in self.flags}
        return {flag.long: _value(flag, text) for flag, text in last.items()}

    def changed(self, **values: object) -> "Command":
        known = SPELLINGS[self.family]
        flags = [(spelling, str(values.get(known[spelling].long, text))) for spelling, text in self.flags]
        absent = [long for long in values if not any(known[spelling].long == long for spelling, _ in flags)]
        return Command(self.name, (*flags, *((f"--{long}", str(values[long])) for long in absent)))

    def __str__(self) -> str:
        return shlex.join(["MIOpenDriver", self.name, *(word for pair in self.flags for word in pair)])


def parse(words: list[str]) -> Command:
    """Read the words after the program's name."""
    name, *rest = words or [""]
    if name not in NAMES:
        raise CommandError(_unknown_name(name))
    known, flags = SPELLINGS[NAMES[name][0]], []
    for spelling, text in zip(rest[::2], rest[1::2], strict=False):
        flag = known.get(spelling)
        if flag is None or text in known:
            raise CommandError(_bad_flag(name, spelling, flag))
        if not flag.idle:
            flags.append((spelling, text))
        elif not text.isdecimal() and (cause := _unexpanded(text)):  # it may stand for more flags
            raise CommandError(f"{flag.shown}: {cause}")
    if len(rest) % 2:
        raise CommandError(_bad_flag(name, rest[-1], known.get(rest[-1])))
    return Command(name, tuple(flags))


def _unknown_name(name: str) -> str:
    if name == "???":
        return "MIOpen logs pooling as ??? when it has no kernel for the data type, and does not say which that was"
    if name in ("convfp8", "convbfp8"):
        return f"{name} is an 8-bit float convolution, which miopen_py does not have"
    covered = f"miopen_py covers {', '.join(FAMILIES)}"
    if name.startswith(OTHER_FAMILIES):
        return f"the op {quoted(name)} is not supported: {covered}"
    return _unexpanded(name) or f"{quoted(name)} is not a command that we know: {covered}, with fp16 or bfp16 added"


def _bad_flag(name: str, word: str, flag: Flag | None) -> str:
    if flag:
        return f"{flag.shown} has no value"
    if not word.startswith("-"):
        return _unexpanded(word) or f"expected a flag, not {quoted(word)}; each flag takes exactly one value"
    if "=" in word:
        return f"unknown flag {quoted(word)}: MIOpenDriver takes a space, not =, before a value"
    return f"unknown flag {quoted(word)} for {name}"


def _unexpanded(word: str) -> str | None:
    if re.search(r"\$[\w{(@*]|%\w+%|\{\w*\}", word):
        return f"{quoted(word)} holds a variable that was not expanded, so its value is unknown"
    return None


def _value(flag: Flag, text: str) -> Any:
    """The driver reads a mistyped number as 0, or as its first digits. We refuse it."""
    if cause := _unexpanded(text):
        raise CommandError(f"{flag.shown}: {cause}")
    if not flag.default and text.isprintable():
        return text
    if "|" in flag.default:
        choices = flag.default.split("|")
        if text in choices:
            return int(text) if text.isdecimal() else text
        wanted = f"one of {', '.join(sorted(choices))}"
    elif flag.default.endswith("."):
        if re.fullmatch(r"[-+]?([0-9]{1,40}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text) and math.isfinite(float(text)):
            return float(text)
        wanted = "a finite number"
    elif flag.default:
        if re.fullmatch(r"[-+]?[0-9]{1,18}", text):
            return int(text)
        wanted = "an integer of up to 18 digits"
    else:
        wanted = "printable"
    raise CommandError(f"{flag.shown} must be {wanted}, not {quoted(text)}")


DEFAULTS = {
    family: {flag.long: _value(flag, flag.default.partition("|")[0]) for flag in flags.values() if not flag.idle}
    for family, flags in SPELLINGS.items()
}
