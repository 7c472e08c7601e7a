"""For routes that keep many things in their workspace."""

from collections.abc import Sequence

from ..layouts import round_up
from ..runtime import GPU, kernels

ALIGNMENT = 256
INTEGERS_AT_ONCE = 512  # as in upload.hip


class Layout:
    """Hands out the offsets of a workspace's parts."""

    def __init__(self, taken: int = 0) -> None:
        self.nbytes = taken

    def reserve(self, nbytes: int) -> int:
        offset, self.nbytes = self.nbytes, self.nbytes + round_up(nbytes, ALIGNMENT)
        return offset


def uploader(device: GPU, values: Sequence[int]) -> kernels.Launch:
    """`write(stream, address)`, for up to INTEGERS_AT_ONCE values. Binding one with no values compiles the kernel."""
    padded = [*values, *[0] * (INTEGERS_AT_ONCE - len(values))]
    variant = kernels.source(__file__, "upload.hip")
    return kernels.bind(device, variant, "upload_integers", 1, INTEGERS_AT_ONCE, count=len(values), at=padded)


def upload(device: GPU, stream: int, address: int, values: Sequence[int]) -> None:
    """Queue the writing of these values, as int32."""
    for start in range(0, len(values), INTEGERS_AT_ONCE):
        uploader(device, values[start : start + INTEGERS_AT_ONCE])(stream, address + 4 * start)
