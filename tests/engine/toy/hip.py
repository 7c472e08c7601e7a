from miopen_py.family import Route
from miopen_py.layouts import ceil_div
from miopen_py.runtime import kernels


def routes(problem, context):
    def build():
        y = problem.outputs[0]
        source = kernels.source(__file__, "toy.hip", T=y.dtype)
        add = kernels.bind(context.device, source, "toy_add", ceil_div(y.size, 256), 256, count=y.size)

        def run(stream, *arguments):
            *terms, out, scale = arguments
            for index, term in enumerate(terms):
                add(stream, term, out if index else 0, out, scale)

        return run

    yield Route("toy_add", build)
