"""The patch embedding and first attention softmax of the pretrained facebook/dinov2-small, in BF16.

On an AMD GPU, MIOpen runs the convolution. Where it has no BF16 softmax, our kernel runs that. Each result is
compared with PyTorch's in float64. Needs the [examples] extra.
"""

import argparse
import sys

import torch
import torch.nn.functional as F
from dinov2_encoder import HEADS, PATCH, checkpoint, picture

import miopen_py as mi

TOLERANCE = 2**-7  # two roundings to BF16, as a share of the largest value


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
    weights = {name: torch.tensor(array).to(device, torch.bfloat16) for name, array in checkpoint(None).items()}
    image = torch.tensor(picture(arguments.image, arguments.size)).to(device, torch.bfloat16).contiguous()

    operands = image, *(weights[f"embeddings.patch_embeddings.projection.{name}"] for name in ("weight", "bias"))
    patches = checked("patch embedding", mi.conv2d, lambda *t: F.conv2d(*t, stride=PATCH), *operands, stride=PATCH)
    checked("attention softmax", mi.softmax, lambda scores: scores.softmax(-1), attention_scores(patches, weights))


if __name__ == "__main__":
    main()
