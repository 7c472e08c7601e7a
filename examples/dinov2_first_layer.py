"""The patch embedding and first attention softmax of the pretrained facebook/dinov2-small, in BF16.

On an AMD GPU, MIOpen runs the convolution. Where it has no BF16 softmax, our kernel runs that. Each result is
compared with PyTorch's in float64. Needs the [examples] extra.
"""

import argparse
import sys

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import miopen_py as mi

MODEL, PATCH, HEADS = "facebook/dinov2-small", 14, 6
TOLERANCE = 2**-7  # two roundings to BF16, as a share of the largest value


def picture(path, size):
    """An image file, or rings of colour if there is none, as the (1, 3, size, size) that the model was trained on."""
    if path:
        from PIL import Image

        rgb = np.asarray(Image.open(path).convert("RGB").resize((size, size))) / 255
    else:
        radius = np.hypot(*np.meshgrid(np.linspace(-1, 2, size), np.linspace(-1, 1, size)))
        rgb = np.stack([np.cos(rings * radius) / 2 + 0.5 for rings in (5, 11, 23)], axis=-1)
    normalized = (rgb - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return torch.from_numpy(normalized).float().permute(2, 0, 1)[None].contiguous()


def attention_scores(patches, weights):
    """The model's steps between the two ops."""
    position, side = weights["embeddings.position_embeddings"], patches.shape[-1]
    grid = position[:, 1:].mT.unflatten(2, (37, 37))
    patches = patches + F.interpolate(grid.float(), (side, side), mode="bicubic").to(patches)
    tokens = torch.cat([weights["embeddings.cls_token"] + position[:, :1], patches.flatten(2).mT], dim=1)

    def layer(name):
        return weights[f"encoder.layer.0.{name}.weight"], weights[f"encoder.layer.0.{name}.bias"]

    tokens = F.layer_norm(tokens, tokens.shape[-1:], *layer("norm1"), eps=1e-6)
    query, key = (
        F.linear(tokens, *layer(f"attention.attention.{name}")).unflatten(2, (HEADS, -1)).transpose(1, 2)
        for name in ("query", "key")
    )
    return query @ key.mT / query.shape[-1] ** 0.5


def checked(title, ours, pytorchs, *tensors, **parameters):
    plan = mi.plan(ours, *tensors, **parameters)
    result = plan(*tensors)
    expected = pytorchs(*(tensor.double() for tensor in tensors))
    error = float((result - expected).abs().max() / expected.abs().max())
    print(f"{title}: {result.dtype} {tuple(result.shape)} on {plan.backend} ({plan.kernel})")
    print(f"  why: {plan.reason}")
    print(f"  differs from PyTorch by at most {error:.1e} of the largest value")
    if not error <= TOLERANCE:
        sys.exit(f"that is over {TOLERANCE:.1e}")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", help="an image file (default: a drawn pattern)")
    parser.add_argument("--size", type=int, default=224, help="pixels a side (default: 224)")
    arguments = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"  # tensors on the CPU visit the GPU, if there is one
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    weights = {name: tensor.to(device, torch.bfloat16) for name, tensor in stored.items()}
    image = picture(arguments.image, arguments.size).to(device, torch.bfloat16)

    operands = image, *(weights[f"embeddings.patch_embeddings.projection.{name}"] for name in ("weight", "bias"))
    patches = checked("patch embedding", mi.conv2d, lambda *t: F.conv2d(*t, stride=PATCH), *operands, stride=PATCH)
    checked("attention softmax", mi.softmax, lambda scores: scores.softmax(-1), attention_scores(patches, weights))


if __name__ == "__main__":
    main()
