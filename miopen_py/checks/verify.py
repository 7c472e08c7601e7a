"""`options(verify=...)`: checks a kernel on the caller's own data, until it has been right once or at every call."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from ..arrays import Adapter
from ..errors import DeviceError, LibraryNotFoundError, OutOfMemoryError, VerificationError, is_out_of_memory, warn
from ..family import Call, Context, Declined, Runner, Tensors
from ..runtime import GPU, files
from ..settings import Options
from . import reference, repro, saved
from .judge import Judge
from .scratch import BuiltKernel, Catalog, Scratch

_warned: set[tuple[str, str]] = set()  # (op, topic). A training run would otherwise repeat a warning at each step


class Verifier:
    """Checks the calls of one problem, one at a time."""

    _call: Call  # the call that is being checked, with the scalars that it was given
    _context: Context

    def __init__(self, kernel: str, device: GPU, options: Options, catalog: Catalog) -> None:
        """`options` name the kernel's backend."""
        self._kernel, self._device, self._options, self._catalog = kernel, device, options, catalog
        self._who, self._where = f"{options.backend} ({kernel})", f"{device.name} ({device.arch})"
        self._calls, self._has_passed = 0, False
        self._second: BuiltKernel | None = None
        self._has_sought_second = False

    def around(self, inner: Runner, call: Call, tensors: Tensors, adapter: Adapter) -> Runner:
        """A runner that runs `inner` and checks its results. `tensors` have the strides that `inner` takes."""
        is_always = self._options.verify == "always" and not call.problem.is_empty
        check = self._on_device if is_always else self._on_host

        def run(stream: int, *arguments: Any) -> None:
            if (self._has_passed and not is_always) or self._device.capturing(stream):
                return inner(stream, *arguments)
            self._calls += 1
            self._call = reference.with_scalars(call, arguments)
            self._context = Context(self._device, self._options, stream, adapter)
            check(inner, tensors, arguments)

        return run

    def _on_host(self, inner: Runner, tensors: Tensors, arguments: Sequence[Any]) -> None:
        """`verify=True`. It takes no device memory, and any mismatch is an error."""
        call, device, stream = self._call, self._device, self._context.stream
        inputs = reference.fetch(tensors[: len(call.tensors)], arguments, device, stream)
        judge = Judge(call, inputs, device.arch, self._options.tf32)
        inner(stream, *arguments)
        written, addresses = tuple(tensors[i] for i in call.written), [arguments[i] for i in call.written]
        if mismatch := judge.mismatch(reference.fetch(written, addresses, device, stream)):
            self._fail(judge, arguments, mismatch.how)
        self._has_passed = True

    def _on_device(self, inner: Runner, tensors: Tensors, arguments: Sequence[Any]) -> None:
        """`verify="always"`. A mismatch that leaves a doubt is only a warning."""
        call, count = self._call, len(self._call.tensors)
        in_place = [index for index in range(count) if arguments[index] == arguments[count]]
        inputs = second = None
        with Scratch(call, self._context) as scratch:
            with self._unless_out_of_memory("checked at all"):
                inputs = scratch.packed(range(count), tensors, arguments, preserve=[*call.updated, *in_place])
                with self._unless_out_of_memory("compared with a second kernel"):
                    if kernel := self._second_kernel():
                        second = scratch.run(kernel, inputs)
            inner(self._context.stream, *arguments)
            if not inputs:
                return
            with self._unless_out_of_memory("checked at all"):
                judge = Judge(call, inputs, self._device.arch, self._options.tf32)
                results = scratch.packed(call.written, tensors, arguments).beside(second)
                is_independent = second and self._options.backend == "miopen"  # two of ours may share a fault
                mismatch = judge.mismatch(results, wants_reference=not (is_independent or self._has_passed))
                if mismatch and not mismatch.doubt:
                    self._fail(judge, arguments, mismatch.how)
                self._has_passed = True
                if mismatch:
                    self._warn_of_doubt(judge, mismatch.how, mismatch.doubt)
                elif judge.has_new_nan_or_infinity(results):
                    self._warn_of_overflow(judge)

    def _second_kernel(self) -> BuiltKernel | None:
        """It is built at the first checked call, since nothing can be built while a graph is being captured."""
        if not self._has_sought_second:
            options = self._options._replace(exclude=self._options.exclude | {self._kernel})
            others = self._catalog.our_kernels(self._call, dataclasses.replace(self._context, options=options))
            try:
                with contextlib.suppress(Declined):
                    self._second = next(others)
            except OutOfMemoryError:
                raise
            except (DeviceError, LibraryNotFoundError) as error:
                files.warn_once(f"calls are verified without a second kernel, since it cannot be built: {error.rule}")
            self._has_sought_second = True
        return self._second

    @contextlib.contextmanager
    def _unless_out_of_memory(self, loss: str) -> Iterator[None]:
        """A call that fits in memory must not fail because its check does not."""
        try:
            yield
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            if self._is_first_warning(loss):
                warn(f"{self._call.op.name} is not {loss} {self._when}, since the GPU has too little free memory")

    @property
    def _when(self) -> str:
        return f"in call {self._calls:,} of this problem"

    def _fail(self, judge: Judge, arguments: Sequence[Any], mismatch: str) -> None:
        """Give the operands that were updated in place their earlier values, and raise."""
        call, stream = self._call, self._context.stream
        for index in call.updated:
            reference.store(judge.inputs[index], call.problem.inputs[index], arguments[index], self._device, stream)
        path, how_to_reproduce = self._save(judge, mismatch)
        error = VerificationError(
            f"{self._who} gave a wrong result on {self._where}, {self._when}: {mismatch}",
            f"mi.options(exclude=[...]) avoids a kernel by name. {how_to_reproduce}",
        )
        error.op, error.path = call.op.name, path
        error.operands = {name: str(tensor) for name, tensor in zip(call.names, call.tensors, strict=True) if tensor}
        raise error

    def _warn_of_doubt(self, judge: Judge, mismatch: str, doubt: str) -> None:
        if self._is_first_warning(doubt):
            _, how_to_reproduce = self._save(judge, mismatch)
            warn(
                f"{self._call.op.name} on {self._who} may be wrong {self._when}: {mismatch}. This is not an error, "
                f"since {doubt}. {how_to_reproduce}"
            )

    def _warn_of_overflow(self, judge: Judge) -> None:
        if self._is_first_warning("overflow"):
            inputs = zip(self._call.names, self._call.tensors, judge.largest_inputs, strict=True)
            lines = "".join(f"  {name}: {t}, up to {largest:.3g}\n" for name, t, largest in inputs if t)
            warn(
                f"{self._call.op.name} gave NaN or infinity from finite inputs, {self._when}. A second computation "
                f"agrees with {self._who}, so the true result overflows or is not defined. This is said once for each "
                f"op.\n{lines}  {repro.source(self._call)}"
            )

    def _is_first_warning(self, topic: str) -> bool:
        is_first = (self._call.op.name, topic) not in _warned
        _warned.add((self._call.op.name, topic))
        return is_first

    def _save(self, judge: Judge, mismatch: str) -> tuple[str | None, str]:
        """Save the inputs. Returns the file's path, or None if that failed; and a text that ends with a repro."""
        call, options, inputs = self._call, self._options, list(judge.inputs)
        try:
            options = self._catalog.options_that_choose(call, self._kernel, self._context)
            record = saved.Saved(call, inputs, str(options.backend), self._kernel, options, mismatch)
            path = str(saved.save(record, self._where))
        except Exception as reason:  # it must not hide the wrong result
            text = f"The inputs could not be saved ({type(reason).__name__}: {reason}), so the repro has seeded data."
            return None, f"{text} To reproduce:\n\n{repro.program([call], options)}"
        return path, f"The inputs are saved in {path}\nTo reproduce:\n\n{repro.program_with_file(call, options, path)}"


def forget() -> None:
    _warned.clear()
