"""Rewrites LLVM IR that was compiled for an AMD GPU into IR for the host, which meets the contract in kernel.h."""

import re

REWRITES = [
    (r"^target (datalayout|triple).*$", ""),
    (r"^@llvm\.(compiler\.)?used.*$", ""),
    (r"^(!llvm\.module\.flags|!opencl).*$", ""),
    (r"external [\w ]*addrspace\(3\) global \[0 x [^]]+\]", "internal global [65536 x i8] zeroinitializer"),
    (
        r"ptr addrspace\(8\)( (nocapture|readonly|writeonly|noundef|nonnull|captures\(\w+\)))*",
        "<4 x i32>",
    ),  # a buffer descriptor
    (r", addrspace\(\d\)", ""),
    (r" addrspace\(\d\)", ""),
    (r"addrspacecast ", "bitcast "),
    (r' syncscope\("[\w-]*"\)', ""),
    (r"amdgpu_kernel ", ""),
    (r"@llvm\.amdgcn\.", "@amdgcn."),
    (r'(asm(?: sideeffect)? "", )"=[sv],0"', r'\1"=r,0"'),  # a value that is hidden from the optimizer
    (r" immarg\b", ""),
    (r' "(target-cpu|target-features|denormal-fp-math[\w-]*)"="[^"]*"', ""),
    # Other work-items run during a wave operation, and they may write anything.
    (r"^(attributes #\d+ = \{.*\bconvergent\b.*) memory\([^)]*\)", r"\1"),
]
SYNCHRONIZING = re.compile(r"llvm\.amdgcn\.(s\.barrier|wave\.barrier|ds\.|permlanex16|ballot|mfma|wmma)")
# The only inline assembly that is modelled: RDNA's barriers that wait for shared memory alone.
BARRIER_ASSEMBLY = re.compile(
    r'asm sideeffect "(s_waitcnt lgkmcnt\(0\)\\0As_barrier'
    r'|s_wait_dscnt 0\\0As_barrier_signal -1\\0As_barrier_wait -1)", "~\{memory\}"'
)
MFMA, WMMA_GFX11, WMMA_GFX12 = range(3)
MATRIX_ELEMENTS = ("float", "half", "bfloat", "i8")
MAX_BLOCK = 1024


def split_parameters(text: str) -> list[str]:
    """Splits at the outermost commas, up to the parenthesis that closes the list."""
    parts, depth = [""], 0
    for char in text:
        depth += (char in "(<[{") - (char in ")>]}")
        if depth < 0:
            break
        if char == "," and not depth:
            parts.append("")
        else:
            parts[-1] += char
    return [part.strip() for part in parts if part.strip()]


def type_of(parameter: str) -> str:
    return re.match(r"<.*?>|[^\s,]+", parameter)[0]


def size_of(kind: str) -> str:
    return f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i32)"


def synchronizing_functions(ir: str) -> set[str]:
    """The functions that, directly or through others, wait for other work-items."""
    bodies = re.findall(r'^define [^@]*@"?([\w.$]+)(.*?)\n}', ir, re.M | re.S)
    calls = {name: set(re.findall(r'@"?([\w.$]+)', body)) for name, body in bodies}
    found = {name for name, callees in calls.items() if any(map(SYNCHRONIZING.match, callees))}
    while callers := {name for name, callees in calls.items() if callees & found} - found:
        found |= callers
    return found


def describe_kernel(name: str, parameters: list[str], synchronizes: bool, max_block: int) -> str:
    """A `struct kernel`, and its entry point, which unpacks the argument buffer."""
    fields, loads, values, table = [], [], [], []
    for i, parameter in enumerate(parameters):
        by_reference = re.search(r"byref\((.*?)\) align (\d+)", parameter)
        kind, alignment = by_reference.groups() if by_reference else (type_of(parameter), 1)
        fields += [f"[0 x <{alignment} x i8>]", kind]  # the empty array aligns the field after it
        layout = "{" + ", ".join(fields) + "}"
        offset = f"ptrtoint (ptr getelementptr ({layout}, ptr null, i32 0, i32 {len(fields) - 1}) to i32)"
        table.append(f"[3 x i32] [i32 {offset}, i32 {size_of(kind)}, i32 {kind == 'ptr':d}]")
        loads.append(f"%p{i} = getelementptr i8, ptr %arguments, i32 {offset}")
        if by_reference:
            values.append(f"ptr byref({kind}) %p{i}")
        else:
            loads.append(f"%v{i} = load {kind}, ptr %p{i}")
            extension = "".join(re.findall(r" (?:sign|zero)ext", parameter))
            values.append(f"{kind}{extension} %v{i}")
    table_type = f"[{len(table)} x [3 x i32]]"
    lines = [
        f"define internal void @{name}.entry(ptr %arguments) {{",
        *loads,
        f"call void @{name}({', '.join(values)})",
        "ret void }",
        f"@{name}.kernel = constant {{ptr, i32, i32, i32, {table_type}}} {{ptr @{name}.entry,",
        f"i32 {synchronizes:d}, i32 {max_block}, i32 {len(table)}, {table_type} [{', '.join(table)}]}}\n",
    ]
    return "\n".join(lines)


def describe_kernels(ir: str) -> str:
    synchronizing = synchronizing_functions(ir)
    limits = dict(re.findall(r'^attributes (#\d+) .*"amdgpu-flat-work-group-size"="\d+,(\d+)"', ir, re.M))
    descriptions = []
    for name, signature in re.findall(r"^define .*amdgpu_kernel void @([\w.$]+)\((.*)", ir, re.M):
        attributes = re.search(r"#\d+", signature)
        max_block = int(limits.get(attributes and attributes[0], MAX_BLOCK))
        descriptions.append(describe_kernel(name, split_parameters(signature), name in synchronizing, max_block))
    return "".join(descriptions)


def widen(name: str, kind: str, value: str, element: str, count: int, signed: str) -> list[str]:
    """Stores a matrix operand as floats at %name. `signed` is an i1 that matters only for bytes."""
    narrow, wide = f"<{count} x {element}>", f"<{count} x float>"
    lines = [f"%{name}.narrow = bitcast {kind} {value} to {narrow}"]
    if element == "i8":
        lines += [
            f"%{name}.signed = sitofp {narrow} %{name}.narrow to {wide}",
            f"%{name}.unsigned = uitofp {narrow} %{name}.narrow to {wide}",
            f"%{name}.wide = select i1 {signed}, {wide} %{name}.signed, {wide} %{name}.unsigned",
        ]
    else:
        lines.append(f"%{name}.wide = {'bitcast' if narrow == wide else 'fpext'} {narrow} %{name}.narrow to {wide}")
    return [*lines, f"%{name} = alloca {wide}", f"store {wide} %{name}.wide, ptr %{name}"]


def matrix_instruction(declaration: re.Match[str]) -> str:
    """A definition of one MFMA or WMMA intrinsic that hands its operands to matrix.c."""
    result, name = declaration[1], declaration[2]
    types = [type_of(parameter) for parameter in split_parameters(declaration[3])]
    parts = re.match(r"amdgcn\.(mfma|wmma)\.([fi]32)\.(16|32)x\3x(\d+)\.?(f32|f16|bf16|iu?8)\b", name)
    if not parts:
        raise NotImplementedError(f"{name} is not modelled")
    unit, _, size, depth, operand = parts.groups()
    element, bits = {"f32": ("float", 32), "f16": ("half", 16), "bf16": ("bfloat", 16)}.get(operand, ("i8", 8))
    # The iu8 forms take (A is signed, A, B is signed, B, C, saturate); the others start with (A, B, C).
    a, b, c = (1, 3, 4) if operand == "iu8" else (0, 1, 2)
    a_signed, b_signed = ("%v0", "%v2") if operand == "iu8" else ("true", "true")
    length, scalar = re.fullmatch(r"(?:<(\d+) x )?(\w+)>?", types[a]).groups("1")
    count = int(length) * int({"half": 16, "bfloat": 16, "float": 32}.get(scalar, scalar[1:])) // bits
    family = MFMA if unit == "mfma" else WMMA_GFX11 if count == 16 else WMMA_GFX12
    several_blocks = unit == "mfma" and count * 64 != int(size) * int(depth)
    if several_blocks or int(depth) > 64:
        raise NotImplementedError(f"{name} is not modelled")
    shape = f"i32 {family}, i32 {size}, i32 {depth}, i32 {count}"
    lines = [
        f"define internal {result} @{name}({', '.join(f'{kind} %v{i}' for i, kind in enumerate(types))}) {{",
        *widen("a", types[a], f"%v{a}", element, count, a_signed),
        *widen("b", types[b], f"%v{b}", element, count, b_signed),
        f"%c = alloca {result}",
        f"store {result} %v{c}, ptr %c",
        f"call void @vgpu_matrix_{element}({shape}, ptr %a, ptr %b, ptr %c)",
        f"%d = load {result}, ptr %c",
        f"ret {result} %d }}",
    ]
    return "\n".join(lines)


def buffer_access(declaration: re.Match[str]) -> str:
    """A definition of one buffer load or store. A store has its value as an extra, first, parameter."""
    result, name = declaration[1], declaration[2]
    stored = type_of(declaration[3]) if result == "void" else None
    value = f"{stored} %value, " if stored else ""
    size = size_of(stored or result)
    lines = [
        f"define internal {result} @{name}({value}<4 x i32> %buffer, i32 %offset, i32 %base, i32 %flags) {{",
        f"%at = call ptr @vgpu_buffer_address(<4 x i32> %buffer, i32 %offset, i32 %base, i32 {size})",
        f"store {value}ptr %at, align 1" if stored else f"%value = load {result}, ptr %at, align 1",
        "ret void }" if stored else f"ret {result} %value }}",
    ]
    return "\n".join(lines)


def buffer_descriptor(declaration: re.Match[str]) -> str:
    """A definition of make.buffer.rsrc. The size has 32 bits in older compilers, and 64 in newer."""
    size_type = type_of(split_parameters(declaration[2])[2])
    lines = [
        f"define internal <4 x i32> @{declaration[1]}(ptr %base, i16 %stride, {size_type} %size, i32 %format) {{",
        "%address = ptrtoint ptr %base to i64",
        "%first = insertelement <2 x i64> zeroinitializer, i64 %address, i32 0",
        "%words = bitcast <2 x i64> %first to <4 x i32>",
        f"%bytes = {'trunc' if size_type == 'i64' else 'bitcast'} {size_type} %size to i32",
        "%descriptor = insertelement <4 x i32> %words, i32 %bytes, i32 2",
        "ret <4 x i32> %descriptor }",
    ]
    return "\n".join(lines)


def to_host(ir: str, arch: str) -> str:
    ir, barriers = BARRIER_ASSEMBLY.subn("@llvm.amdgcn.s.barrier", ir)
    if barriers and "declare void @llvm.amdgcn.s.barrier()" not in ir:
        ir += "\ndeclare void @llvm.amdgcn.s.barrier()\n"
    if assembly := re.search(r' asm (sideeffect )?"[^"].*', ir):
        raise NotImplementedError(f"inline assembly is not modelled:{assembly[0][:120]}")
    if re.search(r"call .*@llvm\.amdgcn\.wmma\.i32.*i1 true\)", ir):
        raise NotImplementedError("saturating WMMA is not modelled")
    descriptions = describe_kernels(ir)
    for pattern, replacement in REWRITES:
        ir = re.sub(pattern, replacement, ir, flags=re.M)
    ir = re.sub(r"^declare (<.*?>) @(amdgcn\.(?:mfma|wmma)[\w.]+)\((.*)$", matrix_instruction, ir, flags=re.M)
    ir = re.sub(
        r"^declare (.*?) @(amdgcn\.raw\.(?:ptr\.)?buffer\.(?:load|store)\.\w+)\((.*)$", buffer_access, ir, flags=re.M
    )
    ir = re.sub(r"^declare .*? @(amdgcn\.make\.buffer\.rsrc[\w.]*)\((.*)$", buffer_descriptor, ir, flags=re.M)
    lines = [
        ir,
        descriptions,
        f'@vgpu.arch = constant [{len(arch) + 1} x i8] c"{arch}\\00"',
        "declare ptr @vgpu_buffer_address(<4 x i32>, i32, i32, i32)",
        *(f"declare void @vgpu_matrix_{element}(i32, i32, i32, i32, ptr, ptr, ptr)\n" for element in MATRIX_ELEMENTS),
    ]
    return "\n".join(lines)
