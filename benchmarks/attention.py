"""Our attention beside each of PyTorch's kernels; and SigLIP's encoder under the drop-in, which needs transformers.

TFLOP/s counts two products forward and five backward, and ignores masks.
"""

import argparse
import contextlib
import functools
import statistics
import sys
import warnings
from typing import NamedTuple

import torch
import torch.nn.functional as F
from harness import banner, meets, milliseconds, random, verify
from torch.nn.attention import SDPBackend, sdpa_kernel

import miopen_py as mi
import miopen_py.torch as mt

PEERS = {"math": SDPBackend.MATH, "efficient": SDPBackend.EFFICIENT_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}
WHO, REPEATS = ("ours", *PEERS), 9


class Layer(NamedTuple):
    batch: int
    heads: int
    queries: int
    keys: int
    width: int
    dtype: torch.dtype = torch.bfloat16
    mask: str = ""


SDXL, VAE = Layer(2, 10, 4096, 4096, 64), Layer(1, 1, 16384, 16384, 512)
WITH_TARGETS = {
    "SigLIP": Layer(8, 16, 4096, 4096, 72),
    "SD 1.5": Layer(2, 8, 4096, 4096, 40),
    "SDXL": SDXL,
    "SDXL, cross": Layer(2, 20, 1024, 77, 64),
    "Flux": Layer(1, 24, 4608, 4608, 128),
    "image VAE": VAE,
}
OTHERS = {
    **{f"SDXL, {mask}": SDXL._replace(mask=mask) for mask in ("causal", "padding", "bias")},
    "SDXL, float16": SDXL._replace(dtype=torch.float16),
    "SDXL, float32": SDXL._replace(dtype=torch.float32),
    "SDXL, width 63": SDXL._replace(width=63),
    "VAE, float32": VAE._replace(dtype=torch.float32),
    "one query": Layer(1, 32, 1, 4096, 128),
}


def mask_for(layer):
    if layer.mask == "padding":
        return torch.rand(layer.batch, 1, 1, layer.keys, device="cuda") > 0.2
    return random((1, layer.heads, layer.queries, layer.keys), layer.dtype) if layer.mask == "bias" else None


def with_gradients(dy, q, k, v, mask, causal):
    """PyTorch's y, and a function that gives its gradients."""
    leaves = [tensor.detach().requires_grad_() for tensor in (q, k, v)]
    y = F.scaled_dot_product_attention(*leaves, mask, is_causal=causal)
    return y.detach(), lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True)


def verify_each_image(results, operands, mask, causal):
    """Against the math path in float32, which has the memory for only one at a time."""
    wide_mask = mask if mask is None or mask.dtype == torch.bool else mask.float()
    for image in range(len(results[0])):
        its_mask = None if mask is None else wide_mask[image % len(mask)]
        with sdpa_kernel(SDPBackend.MATH):
            y, gradients = with_gradients(*(tensor[image].float() for tensor in operands), its_mask, causal)
        for result, expected in zip(results, (y, *gradients()), strict=True):
            verify(result[image], expected, 5e-3 if result.element_size() == 2 else 1e-5)


def of_peer(backend, dy, qkv, mask, causal):
    with sdpa_kernel(backend), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it has no kernel
        forward = milliseconds(lambda: F.scaled_dot_product_attention(*qkv, mask, is_causal=causal), REPEATS)
        return forward, milliseconds(with_gradients(dy, *qkv, mask, causal)[1], REPEATS)


def compare(name, layer):
    """The milliseconds of each kernel that takes the layer: forward, and backward."""
    lengths = layer.queries, layer.queries, layer.keys, layer.keys
    dy, *qkv = (random((layer.batch, layer.heads, length, layer.width), layer.dtype) for length in lengths)
    mask, causal = mask_for(layer), layer.mask == "causal"
    forward = functools.partial(mi.attention, *qkv, mask, causal=causal, backend="hip")
    backward = functools.partial(mi.attention_backward, dy, *qkv, mask, causal=causal, backend="hip")
    verify_each_image((forward(), *backward()), (dy, *qkv), mask, causal)

    times = {"ours": (milliseconds(forward, REPEATS), milliseconds(backward, REPEATS))}
    for peer, backend in PEERS.items():
        with contextlib.suppress(RuntimeError):  # it has no kernel
            times[peer] = of_peer(backend, dy, qkv, mask, causal)
    print(f"{name:15}", end="")
    for way, products in enumerate((2, 5)):
        gigaflops = products * 2 * dy.numel() * layer.keys / 1e9
        print(*(f"{gigaflops / times[who][way]:10.1f}" if who in times else " " * 10 for who in WHO), sep="", end="")
    print(flush=True)
    return times


def ratios(layers, peer, way):
    return [times[peer][way] / times["ours"][way] for times in layers if peer in times]


def table(layers):
    print(f"{'TFLOP/s':15}{'forward':>10}{'backward':>40}")
    print(" " * 15, *(f"{who:>10}" for who in WHO * 2), sep="")
    return [compare(name, layer) for name, layer in layers.items()]


def kernels():
    layers = table(WITH_TARGETS)
    return [
        meets("forward over efficient, geometric mean", statistics.geometric_mean(ratios(layers, "efficient", 0)), 1.2),
        meets("forward over flash, geometric mean", statistics.geometric_mean(ratios(layers, "flash", 0)), 0.6),
        meets("forward over math, least", min(ratios(layers, "math", 0)), 1),
        meets("backward over efficient, least", min(ratios(layers, "efficient", 1)), 0.8),
    ]


@torch.no_grad()
def encoder():
    """SigLIP so400m on 8 images of 4,096 tokens, with PyTorch's fused kernels off."""
    import transformers

    sizes = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "num_attention_heads": 16}
    with torch.device("cuda"):
        model = transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**sizes, image_size=896, patch_size=14))
    model, images = model.bfloat16().eval(), random((8, 3, 896, 896), torch.bfloat16)
    expected, figures = model.float()(images.float()).last_hidden_state, {}
    model.bfloat16()
    for who, setting in {"PyTorch": contextlib.nullcontext, "ours": mt.enable}.items():
        with sdpa_kernel(SDPBackend.MATH), setting():
            verify(model(images).last_hidden_state, expected, 3e-2)
            torch.cuda.reset_peak_memory_stats()
            model(images)
            mib = (torch.cuda.max_memory_allocated() - expected.nbytes) / 2**20
            figures[who] = milliseconds(lambda: model(images), 3), mib
        print(f"SigLIP's encoder, {who}: {figures[who][0]:.0f} ms, and a peak of {mib:,.0f} MiB with its weights")
    (their_ms, their_mib), (our_ms, our_mib) = figures.values()
    return [meets("speed", their_ms / our_ms, 3), meets("peak memory", our_mib / their_mib, most=0.2)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", action="store_true", help="time SigLIP's encoder, and not the kernels")
    parser.add_argument("--others", action="store_true", help="time masks and other dtypes, which have no targets")
    given = parser.parse_args()
    banner()
    if given.others:
        table(OTHERS)
    else:
        sys.exit(not all(encoder() if given.encoder else kernels()))
