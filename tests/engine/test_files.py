"""The disk cache of kernels, and the tuning file."""

import errno
import json
import os
import resource
import signal
import stat
import subprocess
import sys
import types

import control
import pytest
from samples import HELPERS, expected, sample
from support import GPU, assert_close, python

import miopen_py as mi
from miopen_py.arrays import copy
from miopen_py.engine import cache, tuning
from miopen_py.runtime import files, kernels

# As the first release wrote it. Never edit this: every later release must read it.
VERSION_1 = (
    '{"format": "miopen_py tuning", "version": 1}\n'
    '{"problem": "conv forward float32 contiguous n=2 c=4 k=4 groups=1 x=6x6 window=1x1 y=6x6 stride=1x1 pad=0x0 '
    'dilation=1x1", "gpu": "Virtual GPU gfx942 x8", "miopen": "3.4.0", "options": "auto", "backend": "hip", '
    '"kernel": "conv_plain", "ms": 0.0125}\n'
)
KEY, ENTRY = tuning.Key("problem", "gpu", "3.4.0", "auto"), tuning.Entry("hip", "kernel", 1.5)


@pytest.fixture(autouse=True)
def no_warning_given_yet():
    files.warn_once.cache_clear()


@pytest.fixture
def full_disk():
    """`full_disk(n)` lets no file grow past n bytes, until `full_disk()`."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    yield lambda size=limits[0]: resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    signal.signal(signal.SIGXFSZ, handler)


def read_only(monkeypatch):
    """Permissions would not stop root."""

    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(os, "open", refuse)


class TestKernelCache:
    """With a compiler that only records its calls, and whose code is its source."""

    @pytest.fixture(autouse=True)
    def cache(self, monkeypatch, tmp_path):
        monkeypatch.setenv("MIOPEN_PY_CACHE_DIR", str(tmp_path / "cache"))
        self.folder, self.compiled = tmp_path / "cache/kernels", []

    def code(self, unit=4, compiler="one"):
        def build(source, headers, options):
            self.compiled.append(unit)
            return source.encode()

        device = types.SimpleNamespace(wave=64, compiler=compiler, compile=build)
        code = kernels._code(device, kernels.source(copy.__file__, "copy.hip", UNIT=unit))
        assert f"#define UNIT {unit}\n".encode() in code and code.endswith(b"}\n")

    def test_it_is_private_and_keyed_by_variant_compiler_and_format(self, monkeypatch):
        self.code(), self.code(), self.code(8), self.code(compiler="another")
        monkeypatch.setattr(kernels, "CACHE_FORMAT", kernels.CACHE_FORMAT + 1)
        self.code()
        assert self.compiled == [4, 8, 4, 4]
        modes = [
            stat.S_IMODE(path.stat().st_mode) for path in (self.folder.parent, self.folder, *self.folder.iterdir())
        ]
        assert modes == [0o700] * 2 + [0o600] * 4

    @pytest.mark.parametrize("damage", ["empty", "cut short", "one bit", "another kernel's", "open to others"])
    def test_a_doubtful_file_is_replaced(self, damage):
        self.code(8)
        (other,) = self.folder.iterdir()
        self.code()
        (path,) = set(self.folder.iterdir()) - {other}
        whole = path.read_bytes()
        contents = {"empty": b"", "cut short": whole[:-9], "one bit": whole[:-1] + b"\v"}
        path.write_bytes({**contents, "another kernel's": other.read_bytes()}.get(damage, whole))
        path.chmod(0o666 if damage == "open to others" else 0o600)
        self.code(), self.code()
        assert self.compiled == [8, 4, 4]

    @pytest.mark.parametrize("trouble", ["read-only", "full", "a file in the way"])
    def test_a_cache_that_cannot_be_written_costs_one_warning(self, trouble, monkeypatch, full_disk):
        with pytest.warns(RuntimeWarning, match="kernels cannot be cached") as caught, monkeypatch.context() as patch:
            {"read-only": lambda: read_only(patch), "full": lambda: full_disk(99)}.get(
                trouble, self.folder.parent.touch
            )()
            self.code(), self.code(8)
            full_disk()
        assert len(caught) == 1
        assert not list(self.folder.glob("*"))

    def test_it_is_bounded(self, monkeypatch):
        self.code(1)
        (oldest,) = self.folder.iterdir()
        monkeypatch.setattr(kernels, "CACHE_BYTES", 2 * oldest.stat().st_size)
        os.utime(oldest, (0, 0))
        self.code(2), self.code(4)
        assert (len(list(self.folder.iterdir())), oldest.exists()) == (2, False)


@pytest.mark.vgpu
@pytest.mark.once
def test_a_later_process_neither_compiles_nor_tunes(tmp_path):
    code = """
        import sys, control, numpy as np, miopen_py as mi
        from samples import expected, sample

        op, arrays, _ = sample("conv2d", mi.asarray)
        with mi.options(tune="tune" in sys.argv, backend="hip"):
            plan = mi.plan(op, **arrays)
        np.testing.assert_allclose(plan(**arrays).numpy(), expected("conv2d")[0], 1e-4)
        print(plan.kernel, control.counters().compilations, plan.reason)
    """
    environment = {"PYTHONPATH": HELPERS, "MIOPEN_PY_CACHE_DIR": tmp_path, "MIOPEN_PY_TUNING_FILE": None}
    first, later = (python(word, code=code, env=environment).stdout.split(maxsplit=2) for word in ("tune", "run"))
    assert int(first[1]) > 0 and "kernels in tuning" in first[2]
    assert later == [first[0], "0", f"the fastest kernel by the tuning file {tmp_path}/tuning.jsonl\n"]


@pytest.mark.once
def test_eight_processes_write_at_once(tmp_path):
    code = """if True:
        import os, warnings
        from miopen_py.engine import tuning
        from miopen_py.runtime import files

        warnings.simplefilter("error")
        (gate, opener), shared = os.pipe(), files.cache_folder() / "kernels" / "one.bin"
        for rank in range(8):
            if not os.fork():
                os.close(opener), os.read(gate, 1)
                for n in range(25):
                    key, entry = tuning.Key(f"{rank} {n}", "", "", ""), tuning.Entry("hip", f"{rank}", n)
                    tuning.store(key, entry)
                    files.replace(shared, bytes([rank]) * 50_000)
                    assert tuning.lookup(key) == entry
                    assert (content := files.read_private(shared)) == content[:1] * 50_000
                raise SystemExit
        os.close(opener)
        assert not any(os.wait()[1] for _ in range(8))
    """
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "MIOPEN_PY_CACHE_DIR": str(tmp_path)}, check=True)
    assert len(tuning.path().read_text().splitlines()) == 1 + 8 * 25
    assert all(tuning.lookup(tuning.Key(f"{rank} 24", "", "", "")) == ("hip", f"{rank}", 24) for rank in range(8))


def planned(**options):
    cache.forget()
    op, arrays, _ = sample("conv2d", mi.asarray)
    with mi.options(**options):
        plan = mi.plan(op, **arrays)
    assert_close(plan(**arrays), expected("conv2d")[0])
    return plan


def version_1():
    return VERSION_1.replace("gfx942", GPU.arch).replace("3.4.0", ".".join(map(str, mi.raw.binding.version())))


@pytest.mark.vgpu
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n").strip()])
def test_a_version_1_file_is_obeyed(saved, cold):
    tuning.path().write_text(saved(version_1()), "utf-8")
    plan = planned()
    assert (plan.backend, plan.kernel, "tuning file" in plan.reason) == ("hip", "conv_plain", True)
    assert "tuning file" not in planned(deterministic=True).reason


@pytest.mark.vgpu
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("n=2", "n=3"),
        ("Virtual", "Other"),
        ('"miopen": "', '"miopen": "1'),
        ("conv_plain", "a kernel that is gone"),
        ('"hip"', '"reference"'),
        ('"hip", "kernel": "conv_plain"', '"miopen", "kernel": "GemmFwdRest"'),
        ('"hip", "kernel": "conv_plain"', '"miopen", "kernel": "GemmBwd1x1_stride1"'),
    ],
)
@pytest.mark.filterwarnings("ignore:miopen_py. MIOpen failed")
def test_an_entry_for_something_else_is_not_used(old, new, cold):
    tuning.path().write_text(version_1().replace(old, new))
    assert "tuning file" not in planned().reason


@pytest.mark.vgpu
@pytest.mark.once
def test_tuning_times_both_backends_once_and_overrules_an_earlier_choice(cold, caplog):
    op, arrays, _ = sample("conv2d", mi.asarray)
    untuned = mi.plan(op, **arrays)
    assert not tuning.path().exists()
    with mi.options(tune=True), caplog.at_level("DEBUG", "miopen_py"):
        tuned = mi.plan(op, **arrays)
    (race,) = (message for message in caplog.messages if message.startswith("tuning"))
    assert "conv_plain" in race and "Gemm" in race
    header, entry = map(json.loads, tuning.path().read_text().splitlines())
    literal = [json.loads(line) for line in version_1().splitlines()]
    assert [header, entry] == [
        literal[0],
        literal[1] | {"backend": tuned.backend, "kernel": tuned.kernel, "ms": entry["ms"]},
    ]
    assert stat.S_IMODE(tuning.path().stat().st_mode) == 0o600
    assert "tuning file" in mi.plan(op, **arrays).reason
    assert_close(untuned(**arrays), expected("conv2d")[0])
    with control.counting() as change:
        assert planned(tune=True).kernel == tuned.kernel
    assert change.launches < 11


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (VERSION_1.replace('"version": 1', '"version": 2'), "has format version 2"),
        ('{\n  "my": "settings"\n}\n', "is not a tuning file"),
        ("[" * 100_000, "is not a tuning file"),
        ("\0\1\2", "is not a tuning file"),
    ],
    ids=["newer", "other JSON", "nested", "binary"],
)
def test_a_file_that_is_not_ours_is_left_alone(content, words):
    tuning.path().write_text(content)
    with pytest.warns(RuntimeWarning, match=words) as caught:
        tuning.store(KEY, ENTRY)
        assert tuning.lookup(KEY) is None
    assert (len(caught), tuning.path().read_text()) == (1, content)


@pytest.mark.filterwarnings("ignore:miopen_py. the tuning file .* damaged")
def test_a_file_cut_short_anywhere_can_be_extended():
    fields = json.loads(VERSION_1.splitlines()[1])
    old = tuning.Key(*(fields[name] for name in tuning.Key._fields))
    for length in range(len(VERSION_1) + 1):
        tuning.path().write_text(VERSION_1[:length])
        tuning.store(KEY, ENTRY)
        tuning.FILE.forget()
        assert tuning.lookup(KEY) == ENTRY
        assert tuning.lookup(old) == (("hip", "conv_plain", 0.0125) if length >= len(VERSION_1) - 1 else None)


def test_damaged_lines_cost_one_warning():
    tuning.path().write_bytes(VERSION_1.encode() + b'{"problem": []}\n\xff\xfe\n7\n')
    tuning.store(KEY, ENTRY)
    with pytest.warns(RuntimeWarning, match="the first is line 3") as caught:
        assert tuning.lookup(KEY) == ENTRY
    assert len(caught) == 1


@pytest.mark.parametrize("trouble", ["read-only", "full"])
def test_a_tuning_file_that_cannot_be_written_costs_a_warning(trouble, monkeypatch, full_disk):
    tuning.store(KEY, ENTRY)
    with pytest.warns(RuntimeWarning, match="cannot be written"), monkeypatch.context() as patch:
        read_only(patch) if trouble == "read-only" else full_disk(tuning.path().stat().st_size)
        tuning.store(KEY._replace(gpu="another"), ENTRY)
        full_disk()
    assert tuning.lookup(KEY) == ENTRY
