"""The instructions that tinygrad lacks or gets wrong, as we read the ISA guides. Operands come from LLVM's text."""

import ctypes
import re

import numpy as np
from target import ISA, Fault


def _registers(operand):
    """The first register's number, and how many there are."""
    first, *last = map(int, re.findall(r"\d+", operand))
    return first, last[0] - first + 1 if last else 1


def _rows(wave, operand):
    """A view of an operand's vector registers, with a column for each lane."""
    first, count = _registers(operand)
    return (wave.accumulators if operand[0] == "a" else wave.vectors)[first : first + count]


def _modifier(operands, name):
    return next((int(word.partition(":")[2], 0) for word in operands if word.startswith(f"{name}:")), 0)


def _value(wave, operand):
    """Of a vector register for each lane, or of a scalar register or a number."""
    if operand[0] == "v":
        return _rows(wave, operand)[0].copy()
    return np.uint32(wave.scalars[int(operand[1:])] if operand[0] == "s" else int(operand, 0) % 2**32)


def _lacking(name, operands):
    return Fault(f"instructions.py lacks this form of {name}: {' '.join(operands)}")


def buffer_load(name, operands):
    """From a raw buffer. A dword past the descriptor's size reads as zero."""
    if "offen" not in operands or operands[3] not in ("0", "null") or re.search("_i8|_i16|sbyte|sshort", name):
        raise _lacking(name, operands)
    (_, count), (address, _), (descriptor, _) = map(_registers, operands[:3])
    size = 1 if re.search("u8|ubyte", name) else 2 if re.search("u16|short|d16_(hi_)?b16", name) else 4
    shift = 16 if "_hi" in name else 0
    kept = 0xFFFF0000 >> shift if "d16" in name else 0
    offsets = _modifier(operands, "offset") + 4 * np.arange(count)[:, None]

    def run(wave):
        low, high, limit, flags = wave.scalars[descriptor : descriptor + 4].tolist()
        is_plain = flags >> 15 & 15 if ISA == "cdna" else flags >> 12 & 63 and flags >> 28 == 3
        if high >> 16 or not is_plain:
            raise Fault(f"the descriptor of {name} has a stride, no format, or another check of bounds")
        lanes, rows = wave.active_lanes(), _rows(wave, operands[0])
        at = wave.vectors[address, lanes] + offsets
        memory = np.ndarray(limit - size + 1, f"u{size}", (ctypes.c_char * limit).from_address(high << 32 | low), 0, 1)
        data, inside = np.zeros(at.shape, np.uint32), at + size <= limit
        data[inside] = memory[at[inside]]
        rows[:, lanes] = rows[:, lanes] & kept | data << shift

    return run


def mfma(name, operands):
    """tinygrad's does not compile for int8, and takes float16's infinities and NaN for finite numbers."""
    narrow, wide = (np.float16, np.float32) if name.endswith("_f16") else (np.int8, np.int32)
    if len(operands) > 4:
        raise _lacking(name, operands)

    def matrix(wave, operand):
        """Lane l holds part l // 16 of line l % 16. The order of k is the same on both sides."""
        parts = _rows(wave, operand).view(narrow).reshape(-1, 16, 4 // narrow().itemsize)
        return parts.transpose(1, 0, 2).reshape(16, -1).astype(wide)

    @np.errstate(invalid="ignore")
    def run(wave):
        products = matrix(wave, operands[1]) @ matrix(wave, operands[2]).T
        sums = 0 if operands[3] == "0" else _rows(wave, operands[3]).view(wide)
        _rows(wave, operands[0]).view(wide)[:] = products.reshape(4, 4, 16).transpose(1, 0, 2).reshape(4, 64) + sums

    return run


def wmma_from_zero(name, operands):
    """tinygrad takes a constant for a register."""
    if operands[3][0] == "v":
        return None
    if operands[3:] != ["0"] or ISA != "rdna4":
        raise _lacking(name, operands)

    def matrix(wave, operand):
        """Lane l holds half of line l % 16. The order of k is the same on both sides."""
        bits = _rows(wave, operand).view(np.uint16).reshape(-1, 16, 2).transpose(1, 0, 2).reshape(16, 16)
        wide = (bits.astype(np.uint32) << 16).view(np.float32) if name.endswith("bf16") else bits.view(np.float16)
        return wide.astype(np.float32)

    @np.errstate(all="ignore")
    def run(wave):
        products = matrix(wave, operands[1]) @ matrix(wave, operands[2]).T
        _rows(wave, operands[0]).view(np.float32)[:] = products.reshape(2, 8, 16).transpose(1, 0, 2).reshape(8, 32)

    return run


NARROW = {
    "v_cvt_f32_f16_e32": lambda a: a.astype(np.uint16).view(np.float16).astype(np.float32).view(np.uint32),
    "v_cvt_f16_f32_e32": lambda a: a.view(np.float32).astype(np.float16).view(np.uint16),
    "v_mul_lo_u16_e32": lambda a, b: a * b & 0xFFFF,
    "v_sub_u16_e32": lambda a, b: a - b & 0xFFFF,
    "v_lshlrev_b16_e32": lambda a, b: b << (a & 15) & 0xFFFF,
    "v_lshrrev_b16_e32": lambda a, b: (b & 0xFFFF) >> (a & 15),
}


def narrow_in_a_high_register(name, operands):
    """From v128 on, tinygrad takes a 16-bit operand for the upper half of a lower register, as it is on RDNA."""
    if ISA != "cdna" or all(int(number) < 128 for number in re.findall(r"\bv(\d+)", " ".join(operands))):
        return None
    if name not in NARROW or (len(operands) == 2 and operands[1][0] != "v"):
        raise _lacking(name, operands)

    @np.errstate(all="ignore")
    def run(wave):
        lanes, result = wave.active_lanes(), NARROW[name](*(_value(wave, operand) for operand in operands[1:]))
        _rows(wave, operands[0])[0, lanes] = result[lanes]

    return run


def sub_dword_with_a_sign(name, operands):
    """tinygrad ignores an operand's negation and absolute value."""
    if not any(re.match(r"-v|\|", operand) for operand in operands):
        return None
    if name != "v_cvt_f32_f16_sdwa" or "|" in operands[1] or operands[2::2] != ["dst_sel:DWORD", "src0_sel:WORD_1"]:
        raise _lacking(name, operands)

    def run(wave):
        lanes, upper = wave.active_lanes(), _value(wave, operands[1][1:]) >> 16
        _rows(wave, operands[0])[0, lanes] = NARROW["v_cvt_f32_f16_e32"](upper ^ 0x8000)[lanes]

    return run


def from_the_other_row(name, operands):
    """tinygrad does not read a selector that is a literal."""

    def run(wave):
        lanes, selectors = wave.active_lanes(), int(_value(wave, operands[3])) << 32 | int(_value(wave, operands[2]))
        sources = [(lane & 16 ^ 16) + (selectors >> lane % 16 * 4 & 15) for lane in range(32)]
        _rows(wave, operands[0])[0, lanes] = _value(wave, operands[1])[sources][lanes]

    return run


def shared_write_of_accumulators(name, operands):
    """tinygrad writes the vector registers that have the same numbers."""
    if operands[1][0] != "a":
        return None
    if not (form := re.fullmatch(r"ds_write(2(st64)?)?_b(32|64|96|128)", name)):
        raise _lacking(name, operands)
    if form[1]:  # two writes, whose offsets count values
        unit = int(form[3]) // 8 * (64 if form[2] else 1)
        writes = [(operands[1 + i], unit * _modifier(operands, f"offset{i}")) for i in range(2)]
    else:
        writes = [(operands[1], _modifier(operands, "offset"))]

    def run(wave):
        lanes = wave.active_lanes()
        for operand, offset in writes:
            for word, row in enumerate(_rows(wave, operand)):
                wave.shared[(_rows(wave, operands[0])[0, lanes] + offset) // 4 + word] = row[lanes]

    return run


def call(name, operands):
    """The function would reach scratch and shared memory through flat addresses, which tinygrad lacks."""
    raise Fault("it takes its own address, as for a call: a lambda may need __attribute__((always_inline))")


def cache_control(name, operands):
    return lambda wave: None


OURS = {
    "buffer_load_": buffer_load,
    r"v_mfma_[if]32_16x16x\d+_(i8|f16)$": mfma,
    r"v_\w*_[fiub]16\w*_e32": narrow_in_a_high_register,
    r"v_wmma_f32_16x16x16_b?f16$": wmma_from_zero,
    r"v_\w*_sdwa": sub_dword_with_a_sign,
    "v_permlanex16_b32": from_the_other_row,
    "s_getpc_b64": call,
    "ds_write": shared_write_of_accumulators,
    r"(buffer|global)_(gl\d_inv|inv|wb)": cache_control,
}


def our_own(line):
    """The instruction as a function of a wave, or None if it is left to tinygrad."""
    name, *operands = re.findall(r"[^\s,]+", line)
    return next((make(name, operands) for pattern, make in OURS.items() if re.match(pattern, name)), None)
