"""Arrays of no framework: DLPack and CUDA-array-interface producers, written from the specifications."""

import ctypes
import struct

_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
TENSOR = "QiiiBBHQQQ"
FIELDS = ("data", "device_type", "device_id", "ndim", "code", "bits", "lanes", "shape", "strides", "byte_offset")
DEVICE_TYPES = {"cpu": 1, "cuda": 2, "rocm": 10}


class Producer:
    """Lends a float32 DeviceArray's memory. Keywords replace the DLTensor's fields; `version=None` predates 1.0."""

    def __init__(self, array, *, version=1, flags=0, name=None, **changes):
        self.array, self.version, self.flags = array, version, flags
        self.name = name or (b"dltensor_versioned" if version else b"dltensor")
        self.device = DEVICE_TYPES[array.device.kind], array.device.ordinal
        shape = changes.get("shape", array.shape)
        plain = (array.ptr, *self.device, len(shape or ()), 2, 32, 1, shape, array.strides, 0)
        self.fields = dict(zip(FIELDS, plain, strict=True)) | changes
        self.streams, self.capsules, self.deleted, self.kept = [], [], [], []
        self.deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.deleted.append)

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None, **newer):
        if newer and not self.version:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        values = [self._integers(value) if key in ("shape", "strides") else value for key, value in self.fields.items()]
        tensor, deleter = struct.pack(TENSOR, *values), ctypes.cast(self.deleter, ctypes.c_void_p).value
        if self.version:
            managed = struct.pack("IIQQQ", self.version, 0, 0, deleter, self.flags) + tensor
        else:
            managed = tensor + struct.pack("QQ", 0, deleter)
        self.capsules.append(_new_capsule(self._kept(managed), self.name, None))
        return self.capsules[-1]

    def _integers(self, values):
        return 0 if values is None else self._kept(struct.pack(f"{len(values)}q", *values))

    def _kept(self, content):
        self.kept.append(ctypes.create_string_buffer(content))
        return ctypes.addressof(self.kept[-1])

    @property
    def taken(self):
        return sum(_get_name(capsule).startswith(b"used_") for capsule in self.capsules)


def opened(capsule):
    """The fields of the DLTensor in a capsule of before DLPack 1.0."""
    content = ctypes.string_at(_get_pointer(capsule, b"dltensor"), struct.calcsize(TENSOR))
    return dict(zip(FIELDS, struct.unpack(TENSOR, content), strict=True))


class Interface:
    """Shows a DeviceArray's memory through `__cuda_array_interface__`. Keywords replace its entries."""

    def __init__(self, array, **changes):
        self.array, size = array, array.dtype.itemsize
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": array.shape,
            "typestr": array.dtype.numpy.str,
            "data": (array.ptr, False),
            "strides": tuple(stride * size for stride in array.strides),
        } | changes
