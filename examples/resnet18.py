"""The pretrained timm/resnet18.a1_in1k, from its safetensors file, on these ops and no framework.

It classifies one image in float32, then in BF16 channels-last, and prints who ran each layer. Activations stay on the
device. Needs huggingface_hub and safetensors, and Pillow for --image.
"""

import argparse
import sys

import ml_dtypes
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import miopen_py as mi

MODEL, EPS = "timm/resnet18.a1_in1k", 1e-5


def picture(path, size):
    """An image file, or a spiral if there is none, as the (1, 3, size, size) that the model was trained on."""
    if path:
        from PIL import Image

        rgb = np.asarray(Image.open(path).convert("RGB").resize((size, size))) / 255
    else:
        y, x = np.indices((size, size)) / size - 0.5
        rgb = np.cos(60 * np.hypot(x, y) + np.arctan2(y, x))[..., None] / 2 + 0.5
    return ((rgb - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)[None]


class ResNet18:
    def __init__(self, weights, dtype, layout):
        self.weights, self.dtype, self.layout = weights, dtype, layout

    def upload(self, array):
        """A tensor in the model's dtype and layout. Strides carry the layout; the shape stays (N, C, H, W)."""
        if self.layout == "NHWC" and array.ndim == 4:
            return mi.asarray(array.transpose(0, 2, 3, 1).astype(self.dtype, order="C").transpose(0, 3, 1, 2))
        return mi.asarray(array.astype(self.dtype, order="C"))

    def layer(self, name, op, *arguments, **keywords):
        plan = mi.plan(op, *arguments, **keywords)
        y = op(*arguments, **keywords)
        print(f"{name:22} {y.descriptor!s:34} {plan.backend:9} {plan.kernel}")
        one_pixel = y.shape[2:] == (1, 1)  # which is in both layouts at once
        if y.dtype != mi.as_dtype(self.dtype) or not (one_pixel or y.descriptor.layout == self.layout):
            sys.exit(f"{name} changed the dtype or the layout")
        return y

    def statistics(self, name):
        return [self.weights[f"{name}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")]

    def conv(self, name, x, stride):
        weight = self.weights[f"{name}.weight"]
        return self.layer(name, mi.conv2d, x, self.upload(weight), stride=stride, padding=weight.shape[-1] // 2)

    def norm(self, name, x):
        return self.layer(name, mi.batch_norm, x, *map(mi.asarray, self.statistics(name)), eps=EPS)  # float32 vectors

    def relu(self, name, x):
        return self.layer(name, mi.activation, x, "relu")

    def block(self, name, x, stride):
        y = self.relu(f"{name}.act1", self.norm(f"{name}.bn1", self.conv(f"{name}.conv1", x, stride)))
        if stride > 1:
            x = self.norm(f"{name}.downsample.1", self.conv(f"{name}.downsample.0", x, stride))
        # With its batch norm folded into the weights, the rest of the block is one fused convolution.
        scale, bias, mean, var = self.statistics(f"{name}.bn2")
        gain = scale / np.sqrt(var + EPS)
        folded = map(
            self.upload, (self.weights[f"{name}.conv2.weight"] * gain[:, None, None, None], bias - mean * gain)
        )
        return self.layer(f"{name}.conv2", mi.conv2d, y, *folded, padding=1, residual=x, activation="relu")

    def __call__(self, images):
        """The logits, as float32 of shape (N, 1000)."""
        x = self.relu("act1", self.norm("bn1", self.conv("conv1", self.upload(images), stride=2)))
        x = self.layer("maxpool", mi.max_pool, x, 3, stride=2, padding=1)
        for stage in (1, 2, 3, 4):
            x = self.block(f"layer{stage}.0", x, stride=min(stage, 2))
            x = self.block(f"layer{stage}.1", x, stride=1)
        x = self.layer("global_pool", mi.avg_pool, x, x.shape[2:])
        classifier = map(self.upload, (self.weights["fc.weight"][..., None, None], self.weights["fc.bias"]))
        return self.layer("fc", mi.conv2d, x, *classifier).numpy()[..., 0, 0].astype(np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", help="an image file (default: a drawn spiral, which is class 506)")
    parser.add_argument("--size", type=int, default=224, help="pixels a side (default: 224)")
    parser.add_argument("--logits", help="an .npy file to save the logits in: float32's, then BF16's")
    arguments = parser.parse_args()
    weights, image = load_file(hf_hub_download(MODEL, "model.safetensors")), picture(arguments.image, arguments.size)

    results = []
    for dtype, layout in ((np.float32, "NCHW"), (ml_dtypes.bfloat16, "NHWC")):
        results.append(logits := ResNet18(weights, dtype, layout)(image)[0])
        best = ", ".join(f"{index} ({logits[index]:.2f})" for index in np.argsort(-logits)[:3])
        print(f"top ImageNet classes in {mi.as_dtype(dtype)} {layout}: {best}\n")
    if arguments.logits:
        np.save(arguments.logits, results)


if __name__ == "__main__":
    main()
