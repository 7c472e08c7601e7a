"""Our ops in a framework that has only pointers and a stream. Needs an AMD GPU.

The framework keeps its own memory, stream and MIOpen handle, and lends them. Nothing is copied or allocated for it.
"""

import sys

import numpy as np
from hip import hip
from ml_dtypes import bfloat16

import miopen_py as mi


def check(answer):
    status, *results = answer
    if status:
        raise RuntimeError(status.name)
    return int(results[0] or 0) if results else None


class Framework:
    """What the framework already has."""

    def __init__(self):
        handle = mi.raw.ffi.new("miopenHandle_t *")
        mi.raw.miopenCreate(handle)
        self.handle, self.stream = handle[0], check(hip.hipStreamCreate())

    def allocate(self, nbytes):
        return check(hip.hipMalloc(nbytes))

    def upload(self, array):
        pointer = self.allocate(array.nbytes)
        check(hip.hipMemcpy(pointer, array.ctypes.data, array.nbytes, hip.hipMemcpyKind.hipMemcpyHostToDevice))
        return pointer

    def download(self, pointer, shape, dtype):
        array = np.empty(shape, dtype)
        check(hip.hipStreamSynchronize(self.stream))
        check(hip.hipMemcpy(array.ctypes.data, pointer, array.nbytes, hip.hipMemcpyKind.hipMemcpyDeviceToHost))
        return array


class Kernel:
    """All the glue: plan once from descriptors, then run on pointers."""

    def __init__(self, framework, op, *descriptors, **parameters):
        with mi.options(handle=mi.Handle.from_native(framework.handle)):
            self.plan = mi.plan(op, *descriptors, **parameters)
        self.framework, self.result = framework, self.plan.outputs[0]
        self.workspace = framework.allocate(self.plan.workspace_bytes)
        print(f"{op.__name__} runs on {self.plan.backend} ({self.plan.kernel}): {self.plan.reason}")

    def __call__(self, *pointers):
        out = self.framework.allocate(self.result.nbytes)
        self.plan(*pointers, out=out, stream=self.framework.stream, workspace=self.workspace)
        return out


def main():
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 8, 16, 16)).astype(bfloat16)
    weight = (random.standard_normal((16, 8, 3, 3)) / 8).astype(bfloat16)

    framework = Framework()
    conv = Kernel(framework, mi.conv2d, mi.TensorDescriptor(x.shape, "bf16"), mi.TensorDescriptor(weight.shape, "bf16"))
    softmax = Kernel(framework, mi.softmax, conv.result, axis=1)
    pointer = softmax(conv(framework.upload(x), framework.upload(weight)))
    shares = framework.download(pointer, softmax.result.shape, bfloat16)

    with mi.options(backend="reference"):
        expected = mi.softmax(mi.conv2d(x.astype(float), weight.astype(float)), axis=1)
    error = np.abs(shares.astype(float) - expected).max()
    print(f"differs from the float64 reference by at most {error:.1e}")
    if not error < 0.01:
        sys.exit("that is more than rounding explains")


if __name__ == "__main__":
    main()
