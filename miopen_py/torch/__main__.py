"""`python -m miopen_py.torch app.py ARGS`: run a program with the drop-in on."""

import argparse
import atexit
import os
import runpy
import sys
import types

from ..errors import OptionError
from .dropin import GROUPS, OPS, startup


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m miopen_py.torch", description="Run a PyTorch program on miopen_py's ops.", allow_abbrev=False
    )
    parser.add_argument("--ops", help=f"a list with commas, from: {', '.join([*GROUPS, *OPS])}")
    parser.add_argument("--devices", help="cuda (the default, and also an AMD GPU), cpu, or cuda,cpu")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    given = parser.parse_args()
    if not given.command:
        parser.error("name a program to run")
    program = given.command[0]
    if not (given.is_module or os.path.exists(program)):
        parser.error(f"there is no file {program!r}")

    variables = {startup.SWITCH: "1", startup.OPS: given.ops, startup.DEVICES: given.devices}
    os.environ.update({name: value for name, value in variables.items() if value is not None})
    try:
        drop_in = startup.from_environment()
    except OptionError as error:
        parser.error(str(error))

    atexit.register(drop_in._say_if_unused)
    sys.argv = given.command
    if given.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        _run_script(program)


def _run_script(path: str) -> None:
    """As Python does: the script's folder is searched first, and its module is `__main__` until the process ends."""
    if not getattr(sys.flags, "safe_path", False):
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
