"""Makes one of our kernels go wrong in a later call, for the tests of `verify="always"`."""

import itertools

NAN_BYTE = 0xFF


def spoil(monkeypatch, kernels, from_call, argument, byte=0, offset=0, only=lambda problem: True):
    """From this call on, our first kernel runs, and then 4 bytes of one of its tensors are overwritten.

    `argument` is the tensor's place among the kernel's arguments, or None for the first result.
    """
    calls = itertools.count(1)

    def routes(problem, context, real=kernels.routes):
        first, *others = real(problem, context)
        real_run = first.build()
        place = len(problem.inputs) if argument is None else argument

        def run(stream, *arguments):
            real_run(stream, *arguments)
            if only(problem) and next(calls) >= from_call:
                context.device.call("MemsetD8Async", arguments[place] + offset, byte, 4, stream)

        return [first._replace(build=lambda: run), *others]

    monkeypatch.setattr(kernels, "routes", routes)
