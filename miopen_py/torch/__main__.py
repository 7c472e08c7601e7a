"""`python -m miopen_py.torch app.py ARGS`: run a program with the drop-in on."""

import argparse
import atexit
import os
import runpy
import sys
import types
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from typing import Any

from . import _is_launching

# The drop-in's names, which cannot be imported without PyTorch.
OPS = ["default", "all", "conv", "batch_norm", "layer_norm", "rms_norm", "group_norm", "instance_norm"]
OPS += ["lstm", "gru", "rnn", "ctc_loss", "attention", "softmax", "max_pool", "avg_pool"]
DEVICES = ["cuda", "cpu"]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m miopen_py.torch", description="Run a PyTorch program on miopen_py's ops.", allow_abbrev=False
    )
    parser.add_argument("--ops", type=partial(_list_of, OPS), help=f"a list with commas, from: {', '.join(OPS)}")
    parser.add_argument(
        "--devices", type=partial(_list_of, DEVICES), help="cuda (the default, and also an AMD GPU), cpu, or cuda,cpu"
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    given = parser.parse_args()
    if not given.command:
        parser.error("name a program to run")
    program = given.command[0]
    if not (given.is_module or os.path.exists(program)):
        parser.error(f"there is no file {program!r}")

    variables = {"MIOPEN_PY_TORCH": "1", "MIOPEN_PY_TORCH_OPS": given.ops, "MIOPEN_PY_TORCH_DEVICES": given.devices}
    os.environ.update({name: value for name, value in variables.items() if value is not None})
    if _is_launching:  # this package was left empty, so the next import must run it again
        del sys.modules["miopen_py.torch"], sys.modules["miopen_py"].torch
    if "torch" in sys.modules:
        _start()
    else:
        sys.meta_path.insert(0, _AfterImport("torch", _start))

    atexit.register(_say_if_torch_is_missing)
    sys.argv = given.command
    if given.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        _run_script(program)


def _list_of(known: Sequence[str], text: str) -> str:
    for name in text.replace(",", " ").split():
        if name not in known:
            raise argparse.ArgumentTypeError(f"there is no {name!r}. Choose from {', '.join(known)}.")
    return text


class _AfterImport:
    """An import hook that calls a function as soon as a module has been imported.

    PyTorch's own entry point does that only for an installed package, and TORCH_DEVICE_BACKEND_AUTOLOAD=0 turns it off.
    """

    def __init__(self, name: str, function: Callable[[], None]) -> None:
        self._name, self._function = name, function

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                loader: Any = spec.loader
                loader.exec_module = partial(self._execute, loader.exec_module)
                return spec
        return None

    def _execute(self, exec_module: Callable[[types.ModuleType], None], module: types.ModuleType) -> None:
        exec_module(module)
        self._function()


def _start() -> None:
    from .dropin.startup import from_environment

    if drop_in := from_environment():
        atexit.register(drop_in._say_if_unused)


def _say_if_torch_is_missing() -> None:
    if "torch" not in sys.modules:
        print("miopen_py: the program did not import torch in this process.", file=sys.stderr)


def _run_script(path: str) -> None:
    """As Python does: the script's folder is searched first, and its module is `__main__` until the process ends."""
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    if not path.endswith((".py", ".pyw")):  # it may be a folder or an archive
        runpy.run_path(path, run_name="__main__")
        return
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = os.path.abspath(path)
    with open(path, "rb") as file:
        code = compile(file.read(), module.__file__, "exec")
    exec(code, vars(module))


if __name__ == "__main__":
    main()
