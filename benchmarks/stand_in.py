"""Lets `auto` measure on a GPU that has no MIOpen: our best kernel, under another name, takes MIOpen's place."""

import contextlib
from unittest import mock

from miopen_py.checks import verdicts
from miopen_py.engine import candidates
from miopen_py.family.operation import FAMILIES
from miopen_py.raw import binding, messages

NAME = "stand-in"


@contextlib.contextmanager
def for_miopen(extra=None):
    """`extra` takes the arguments of each run, and queues more work before it, to slow it down."""

    def routes_of(family):
        def routes(problem, context):
            route = next(iter(family.module("hip").routes(problem, context)))

            def build():
                run = route.build()
                return (lambda *arguments: (extra(*arguments), run(*arguments))) if extra else run

            yield route._replace(name=NAME, build=build, for_strides=None)

        return routes

    patches = [
        (binding, "build", lambda: NAME),
        (messages, "explained", contextlib.nullcontext),
        (candidates, "_unavailable", lambda device: None),
        (candidates, "rules_that_hold", lambda case: ()),
        (candidates, "rules_of_route", lambda case: ()),
        (verdicts, "are_obeyed", lambda backend, context: context.options.cross_checks),
        *((family.module("miopen"), "routes", routes_of(family)) for family in FAMILIES if family.has("miopen")),
    ]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        yield
