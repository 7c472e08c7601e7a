"""A BF16 convolution and softmax on NumPy arrays, and who ran each. It works with or without a GPU."""

import numpy as np
from ml_dtypes import bfloat16

import miopen_py as mi

random = np.random.default_rng(0)
x = random.standard_normal((2, 8, 16, 16)).astype(bfloat16)
weight = (random.standard_normal((16, 8, 3, 3)) / 8).astype(bfloat16)

conv = mi.plan(mi.conv2d, x, weight, padding=1)
features = conv(x, weight)  # the same as mi.conv2d(x, weight, padding=1)
print(f"conv2d  gave {features.dtype} {features.shape} on {conv.backend} ({conv.kernel}): {conv.reason}")

softmax = mi.plan(mi.softmax, features, axis=1)
shares = softmax(features)
print(f"softmax gave {shares.dtype} {shares.shape} on {softmax.backend} ({softmax.kernel}): {softmax.reason}")

sums = shares.astype(np.float32).sum(axis=1)
print(f"each pixel's {shares.shape[1]} shares add up to between {sums.min():.3f} and {sums.max():.3f}")
