from miopen_py import TensorDescriptor, raw
from miopen_py.family import ZERO, Route, c_call, void


def routes(problem, context):
    def build():
        call = c_call(context.handle, "miopenOpTensor")
        flat = TensorDescriptor((1, 1, 1, problem.outputs[0].size), problem.outputs[0].dtype).native

        def run(stream, a, b, y, scale):
            alpha = raw.ffi.new("float *", scale)
            call(stream, raw.miopenTensorOpAdd, alpha, flat, void(a), alpha, flat, void(b), ZERO, flat, void(y))

        return run

    yield Route("miopenOpTensor", build, needs_trial=True)
