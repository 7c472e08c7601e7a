"""The file that holds a wrong call's inputs: what is saved comes back, and a bad file gets an error."""

import io
import json
import math
import os
import zipfile

import numpy as np
import pytest

import miopen_py as mi
from miopen_py.checks import data, repro, saved
from miopen_py.family import call_of
from miopen_py.family.samples import Style, of_every_family
from miopen_py.settings import Options

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("failures")]

X = mi.TensorDescriptor((2, 3), "bfloat16")
SOFTMAX = call_of(mi.softmax, X, log=True)
UNUSUAL = [
    call_of(mi.activation, mi.TensorDescriptor((), "bfloat16"), "clamp", min=-math.inf),
    call_of(mi.activation, mi.TensorDescriptor((0, 3), "float64"), mi.ActivationDescriptor("clamp", max=math.inf)),
    call_of(mi.softmax, mi.TensorDescriptor((2, 3), "float16", (-1, 4)), axis=np.int64(0)),
    call_of(mi.attention, *[mi.TensorDescriptor((1, 2, 3, 4), "float16")] * 3, mi.TensorDescriptor((3, 3), "bool")),
]


def record(call):
    options = Options("hip", deterministic=True, workspace_limit=99, exclude=frozenset(["one", "another"]))
    return saved.Saved(call, data.on_host(call, data.HARD[-1]), "hip", "a_kernel", options, "it was wrong")


def bits(arrays):
    return [None if array is None else (array.dtype, array.shape, array.tobytes()) for array in arrays]


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def altered(fields=None, members=None, compression=zipfile.ZIP_STORED):
    """The path of a saved softmax with these fields of its header, and these members, replaced."""
    path = saved.save(record(SOFTMAX), "a GPU")
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    content[saved.HEADER] = json.dumps(json.loads(content[saved.HEADER]) | (fields or {}))
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, member in (content | (members or {})).items():
            if member is not None:
                archive.writestr(name, member)
    return path


def tensor(shape, dtype="bfloat16"):
    return {"tensors": {"x": {"dtype": dtype, "shape": shape, "strides": [1] * len(shape)}}}


def test_every_op_comes_back_bit_for_bit_and_its_repro_loads_the_same():
    for call in [*of_every_family("examples", Style(mi.DType.bfloat16, channels_last=True)), *UNUSUAL]:
        written = record(call)
        path = saved.save(written, "a GPU")
        found = saved.load(path)
        assert (found.call, found[2:], bits(found.inputs)) == (call, written[2:], bits(written.inputs))
        for array, packed in zip(found.inputs, call.problem.inputs, strict=True):
            assert packed is None or not packed.size or mi.TensorDescriptor.from_array(array).layout == packed.layout

        program = {}
        exec(repro.program_with_file(call, Options("reference"), str(path)), program)
        assert bits([program[call.names[0]]]) == bits(written.inputs[:1])


def test_only_the_newest_files_are_kept_and_they_are_private(failures):
    paths = []
    for number in range(saved.MAX_FILES + 2):
        paths.append(saved.save(record(SOFTMAX), "a GPU"))
        os.utime(paths[-1], (number, number))
    assert set(failures.iterdir()) == set(paths[2:])
    assert os.name == "nt" or paths[-1].stat().st_mode & 0o777 == 0o600


def test_it_is_told_from_other_files():
    other = io.BytesIO()
    np.savez(other, x=np.ones(3))
    assert saved.is_saved(altered().read_bytes()[:4096])
    assert not any(map(saved.is_saved, [other.getvalue(), b"", b"PK\x03\x04", b"MIOpenDriver conv -n 1"]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fields": {"version": 2}}, "version 2 of the format, and this release of miopen_py reads version 1"),
        ({"fields": {"version": "1"}}, "field 'version', of the type int"),
        ({"fields": {"format": "other"}}, "no header of the format"),
        ({"fields": {"op": "__import__"}}, "no op '__import__'"),
        ({"fields": {"backend": "auto"}}, "neither miopen nor hip"),
        ({"fields": {"options": {"exclude": [3]}}}, "exclude takes names"),
        ({"fields": {"parameters": {"axis": 7}}}, "axis"),
        ({"fields": {"parameters": {"colour": 7}}}, "colour"),
        ({"fields": {"parameters": {"x": 7}, "tensors": {}}}, "the tensors of softmax are x"),
        ({"fields": {"tensors": {"x": None}}}, "x must be an array"),
        ({"fields": tensor([2, 3], "object")}, "not a data type"),
        ({"fields": tensor([2, -3])}, "length"),
        ({"fields": tensor([3, 2])}, r"must be stored as uint16 \(3, 2\)"),
        ({"fields": tensor([2**20, 2**20])}, "its inputs take 2,199,023,255,552 bytes"),
        ({"members": {saved.HEADER: None}}, "no header"),
        ({"members": {saved.HEADER: "[]"}}, "no header"),
        ({"members": {saved.HEADER: "{"}}, "JSONDecodeError"),
        ({"members": {saved.HEADER: "[" * 100_000}}, "RecursionError"),
        ({"members": {"x.npy": None}}, "x.npy"),
        ({"members": {"x.npy": npy(np.full((2, 3), None))}}, "and is object"),
        ({"members": {"x.npy": npy(np.ones((2, 3), "uint16"))[:-2]}}, "size"),
        ({"compression": zipfile.ZIP_DEFLATED}, "it is compressed"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_file_that_is_not_valid_gets_an_error_that_says_why(changes, message):
    with pytest.raises(mi.Error, match=f"cannot load the saved call in .*{message}"):
        saved.load(altered(**changes))


def test_a_damaged_file_gets_an_error_and_never_other_values(tmp_path):
    path = altered()
    content, original = path.read_bytes(), saved.load(path)
    for place in range(0, len(content), 3):
        path.write_bytes(content[:place])
        with pytest.raises(mi.Error):
            saved.load(path)
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        try:
            found = saved.load(path)  # a zip file has bytes that do not matter, such as dates
        except mi.Error:
            continue
        assert (found.call, found[2:], bits(found.inputs)) == (original.call, original[2:], bits(original.inputs))
    with pytest.raises(mi.Error, match="FileNotFoundError"):
        saved.load(tmp_path / "missing.npz")


def test_its_text_cannot_control_a_terminal():
    assert saved.load(altered({"mismatch": "\x1b[2Jwrong"})).mismatch == r"\x1b[2Jwrong"
