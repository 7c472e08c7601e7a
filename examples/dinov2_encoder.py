"""The pretrained facebook/dinov2-small in BF16, with no framework: only miopen_py and NumPy.

It prints who runs each op, and the start of the image's embedding. Needs the [examples] extra.
"""

import argparse
import logging
import math
import sys

import numpy as np
from ml_dtypes import bfloat16

import miopen_py as mi

MODEL, LAYERS, HEADS, WIDTH, PATCH, EPS = "facebook/dinov2-small", 12, 6, 384, 14, 1e-6


def on_device(*arrays):
    return [mi.asarray(array.astype(bfloat16)) for array in arrays]


class Layer:
    """One transformer layer, in seven calls. Each attribute is a weight and a bias."""

    def __init__(self, stored, prefix):
        def pair(name):
            return stored[f"{prefix}.{name}.weight"], stored[f"{prefix}.{name}.bias"]

        def scaled(name, scale_name):
            """The model scales each output feature, which is the same as scaling its row of the weight."""
            (weight, bias), scale = pair(name), stored[f"{prefix}.{scale_name}.lambda1"]
            return weight * scale[:, None], bias * scale

        weights, biases = zip(*(pair(f"attention.attention.{name}") for name in ("query", "key", "value")), strict=True)
        self.norm1 = on_device(*pair("norm1"))
        self.qkv = on_device(np.concatenate(weights), np.concatenate(biases))
        self.project = on_device(*scaled("attention.output.dense", "layer_scale1"))
        self.norm2 = on_device(*pair("norm2"))
        self.widen = on_device(*pair("mlp.fc1"))
        self.narrow = on_device(*scaled("mlp.fc2", "layer_scale2"))

    def __call__(self, x, stream):
        batch, length, _ = x.shape
        normed = mi.layer_norm(x, WIDTH, *self.norm1, eps=EPS, stream=stream)
        qkv = mi.linear(normed, *self.qkv, stream=stream)
        # Attention reads any strides, and lays its result out like q. So these are all views, and nothing is copied.
        qkv = qkv.reshape(batch, length, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
        heads = mi.attention(qkv[0], qkv[1], qkv[2], stream=stream)
        x = mi.linear(heads.transpose(0, 2, 1, 3).reshape(x.shape), *self.project, residual=x, stream=stream)

        normed = mi.layer_norm(x, WIDTH, *self.norm2, eps=EPS, stream=stream)
        hidden = mi.linear(normed, *self.widen, activation="gelu", stream=stream)
        return mi.linear(hidden, *self.narrow, residual=x, stream=stream)


class Encoder:
    """For batches of square images. `stored` has the checkpoint's NumPy arrays, by name."""

    def __init__(self, stored, batch, size):
        side, table = size // PATCH, stored["embeddings.position_embeddings"][0]
        weight, bias = (stored[f"embeddings.patch_embeddings.projection.{name}"] for name in ("weight", "bias"))
        self.embed = on_device(channels_last(weight), bias)
        (self.positions,) = on_device(resampled(table[1:], side))
        self.layers = [Layer(stored, f"encoder.layer.{number}") for number in range(LAYERS)]
        self.norm = on_device(stored["layernorm.weight"], stored["layernorm.bias"])
        self.tokens = mi.DeviceArray.empty((batch, 1 + side * side, WIDTH), "bfloat16")
        self.tokens[:, :1] = stored["embeddings.cls_token"] + table[0]

    def __call__(self, images, stream=None):
        """From (batch, 3, size, size) to (batch, tokens, WIDTH). The first token stands for the whole image."""
        patches = mi.conv2d(images, *self.embed, stride=PATCH, stream=stream)
        patches = patches.transpose(0, 2, 3, 1).reshape(len(images), -1, WIDTH)
        mi.elementwise(patches, self.positions, "add", out=self.tokens[:, 1:], stream=stream)
        x = self.tokens
        for layer in self.layers:
            x = layer(x, stream)
        return mi.layer_norm(x, WIDTH, *self.norm, eps=EPS, stream=stream)


def channels_last(array):
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


def resampled(table, side):
    """A square grid of positions, one in each row, on a grid with this side. It is bicubic, as in transformers."""
    old = math.isqrt(len(table))
    centres = (np.arange(side)[:, None] + 0.5) * old / side - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = abs(taps - centres)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    matrix = np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1)])
    return np.kron(matrix, matrix) @ table


def picture(path, size):
    """An image file, or rings of colour if there is none, as the (1, 3, size, size) that the model was trained on."""
    if path:
        from PIL import Image

        rgb = np.asarray(Image.open(path).convert("RGB").resize((size, size))) / 255
    else:
        radius = np.hypot(*np.meshgrid(np.linspace(-1, 2, size), np.linspace(-1, 1, size)))
        rgb = np.stack([np.cos(rings * radius) / 2 + 0.5 for rings in (5, 11, 23)], axis=-1)
    normalized = (rgb - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return normalized.transpose(2, 0, 1)[None]  # its memory is still channels-last


def checkpoint(path):
    """The arrays in a safetensors file, or in the model hub's if there is none."""
    from safetensors.numpy import load_file

    if not path:
        from huggingface_hub import hf_hub_download

        path = hf_hub_download(MODEL, "model.safetensors")
    return load_file(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", help="the model's safetensors file (default: get it from the model hub)")
    parser.add_argument("--image", help="an image file (default: a drawn pattern)")
    parser.add_argument("--size", type=int, default=518, help="pixels a side (default: 518)")
    parser.add_argument("--save", help="a .npy file for all the tokens")
    arguments = parser.parse_args()
    if arguments.size < PATCH:
        parser.error(f"--size must be at least one patch, which is {PATCH} pixels")

    log = logging.getLogger("miopen_py")  # it says who runs each new problem, and why
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel(logging.INFO)

    encoder = Encoder(checkpoint(arguments.weights), batch=1, size=arguments.size)
    tokens = encoder(*on_device(picture(arguments.image, arguments.size)))
    values = tokens.numpy().astype(np.float32)
    print(f"The tokens are {tokens.dtype} {tokens.shape}. The image's embedding starts with {values[0, 0, :4]}")
    if arguments.save:
        np.save(arguments.save, values)


if __name__ == "__main__":
    main()
