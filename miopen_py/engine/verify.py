"""`options(verify=True)`: holds a kernel's results against the reference's, until one has been right."""

from typing import Any

from ..errors import VerificationError
from ..family import Call, Runner, Tensors
from ..runtime import GPU
from ..settings import Options
from . import reference, repro


class Verifier:
    def __init__(self, device: GPU, options: Options, kernel: str) -> None:
        """`options` name the backend."""
        self._device, self._options, self._kernel = device, options, kernel
        self._verified = False

    def around(self, inner: Runner, call: Call, tensors: Tensors) -> Runner:
        device = self._device

        def run(stream: int, *arguments: Any) -> None:
            if self._verified or device.capturing(stream):
                return inner(stream, *arguments)
            inputs = reference.fetch(tensors[: len(call.tensors)], arguments, device, stream)
            inner(stream, *arguments)
            written = tuple(tensors[index] for index in call.written)
            results = reference.fetch(written, [arguments[index] for index in call.written], device, stream)
            this_call = reference.with_scalars(call, arguments)
            if how := reference.disagreement(this_call, inputs, results):
                for index in call.updated:
                    if (before := inputs[index]) is not None:
                        reference.store(before, tensors[index], arguments[index], device, stream)
                raise self._failure(this_call, how)
            self._verified = True

        return run

    def _failure(self, call: Call, how: str) -> VerificationError:
        who, where = f"{self._options.backend} ({self._kernel})", f"{self._device.name} ({self._device.arch})"
        program = repro.program([call], self._options)
        return VerificationError(
            f"{who} gave a wrong result on {where}: {how}",
            f"mi.options(exclude=[...]) avoids a kernel by name. To reproduce:\n\n{program}",
        )
