"""A model's first step, in a new process with empty caches: under the drop-in, and on PyTorch alone.

A third process then finds the drop-in's cache full. Needs torchvision and diffusers. Any arguments keep only the models
with one of them in their name.
"""

import contextlib
import functools
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
import torchvision
from harness import banner, meets

import miopen_py.torch as mt

MOST_SECONDS, MOST_COMPILATIONS = 10, 25
CACHE_VARIABLES = ("MIOPEN_PY_CACHE_DIR", "CUDA_CACHE_PATH", "MIOPEN_CUSTOM_CACHE_DIR", "MIOPEN_USER_DB_PATH")


def training(name, shape, layout=torch.contiguous_format):
    model = torchvision.models.get_model(name).to(memory_format=layout)
    x = torch.randn(shape).to(memory_format=layout)

    def step():
        with torch.autocast("cuda", torch.bfloat16):
            y = model(x)
        y.float().square().mean().backward()
        return y

    return step


def unet():
    import diffusers

    model = diffusers.UNet2DConditionModel(cross_attention_dim=768).half()
    latents, text = torch.randn(2, 4, 64, 64).half(), torch.randn(2, 77, 768).half()
    return torch.no_grad()(lambda: model(latents, 1, text).sample)


IMAGES = (32, 3, 224, 224)
MODELS = {
    "EfficientNet-B0 training": functools.partial(training, "efficientnet_b0", IMAGES),
    "R(2+1)D training": functools.partial(training, "r2plus1d_18", (4, 3, 16, 112, 112)),
    "ConvNeXt training": functools.partial(training, "convnext_tiny", IMAGES),
    "MobileNetV3 training, channels-last": functools.partial(
        training, "mobilenet_v3_large", IMAGES, torch.channels_last
    ),
    "Stable Diffusion's UNet": unet,
}


def first_step(name, cache, uses_drop_in):
    """Its seconds, the compilations that it added to the cache, and the forward pass's result."""
    os.environ.update(dict.fromkeys(CACHE_VARIABLES, cache))
    torch.manual_seed(0)
    with torch.device("cuda"):
        step = MODELS[name]()
    before = set(Path(cache).glob("kernels/*"))
    with mt.enable() if uses_drop_in else contextlib.nullcontext():
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = step()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
    return seconds, len(set(Path(cache).glob("kernels/*")) - before), result.detach().float().cpu().numpy().tobytes()


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1) as process:
        return process.submit(function, *arguments).result()


def compare(name):
    with tempfile.TemporaryDirectory() as their_cache, tempfile.TemporaryDirectory() as our_cache:
        theirs, _, _ = in_new_process(first_step, name, their_cache, False)
        cold, compilations, result = in_new_process(first_step, name, our_cache, True)
        warm, later_compilations, later_result = in_new_process(first_step, name, our_cache, True)
    if later_result != result:
        raise AssertionError("wrong result: it depends on whether the kernels were cached")
    print(f"\n{name}: PyTorch {theirs:.1f} s, ours {cold:.1f} s, and {warm:.1f} s in a second process")
    return all(
        [
            meets("  seconds", cold, most=MOST_SECONDS),
            meets("  compilations", compilations, most=MOST_COMPILATIONS),
            meets("  compilations in the second process", later_compilations, most=0),
        ]
    )


if __name__ == "__main__":
    in_new_process(banner)  # this one leaves the GPU alone, so that it can fork
    names = [name for name in MODELS if any(word in name for word in sys.argv[1:] or [""])]
    sys.exit(not all([compare(name) for name in names]))  # noqa: C419  (every model runs)
