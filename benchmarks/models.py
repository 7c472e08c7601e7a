"""Unedited models under the drop-in, against PyTorch with cuDNN or MIOpen, and with that turned off.

Needs diffusers and timm. The weights are random, and every option has its default.
"""

import argparse
import contextlib
import statistics
import sys
import time
from typing import NamedTuple

import diffusers
import timm
import torch
from harness import banner, meets, random

import miopen_py as mi
import miopen_py.torch as mt


def image_vae(dtype):
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    model = diffusers.AutoencoderKL(block_out_channels=(128, 256, 512, 512), layers_per_block=2, **blocks)
    return decoder(model, (1, 4, 128, 128), dtype)


def video_vae(dtype):
    return decoder(diffusers.AutoencoderKLWan(), (1, 16, 5, 60, 104), dtype)


def decoder(model, shape, dtype):
    model, latents = model.bfloat16().to(dtype).eval(), random(shape, torch.bfloat16).to(dtype)
    return torch.no_grad()(lambda: model.decode(latents).sample)


def resnet(dtype, layout):
    """One forward and backward pass. It returns the gradients."""
    model = timm.create_model("resnet50").to(memory_format=layout)
    x, labels = random((128, 3, 224, 224), torch.float32).to(memory_format=layout), torch.randint(1000, (128,))

    def step():
        model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=dtype == torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        return [parameter.grad for parameter in model.parameters()]

    return step


# For each, what makes it in a dtype; and the least speed over PyTorch's, with its library and without.
MODELS = {
    "image VAE": (image_vae, 1.5, None),
    "video VAE": (video_vae, 0.9, 3),
    "ResNet-50, contiguous": (lambda dtype: resnet(dtype, torch.contiguous_format), 1, None),
    "ResNet-50, channels-last": (lambda dtype: resnet(dtype, torch.channels_last), 1, None),
}


class Measured(NamedTuple):
    ms: float
    busy_ms: float  # in the GPU's kernels. In the rest, it waits for the host.
    peak_mib: float
    error: float


def made(make, dtype):
    torch.manual_seed(0)
    with torch.device("cuda"):
        return make(dtype)


def flat(result):
    return torch.cat([part.flatten().float() for part in result]).cpu()


def seconds(run, calls=1):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def measure(run, expected, settings, rounds):
    """Under each setting. They take turns, since the host's speed drifts."""
    errors, peaks, busy, times = [], [], [], [[] for _ in settings]
    for setting in settings:
        with setting():
            errors.append(float((flat(run()) - expected).norm() / expected.norm()))
            torch.cuda.reset_peak_memory_stats()
            run()
            peaks.append(torch.cuda.max_memory_allocated() / 2**20)
    for _ in range(rounds):
        for setting, own in zip(settings, times, strict=True):
            with setting():
                own.append(1e3 * seconds(run, 2))
    for setting in settings:
        with setting(), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            seconds(run)
        busy.append(sum(event.device_time_total for event in profile.key_averages()) / 1e3)
    return map(Measured, map(statistics.median, times), busy, peaks, errors)


def compare(name, shows_report):
    make, least, least_without = MODELS[name]
    expected, run = flat(made(make, torch.float32)()), made(make, torch.bfloat16)
    theirs, ours = measure(run, expected, [contextlib.nullcontext, mt.enable], 7)
    (without,) = measure(run, expected, [lambda: torch.backends.cudnn.flags(enabled=False)], 1)
    print(f"\n{name}")
    for who, (ms, busy_ms, peak_mib, error) in {"PyTorch": theirs, "its library off": without, "ours": ours}.items():
        print(f"  {who:16}{ms:8.1f} ms, {busy_ms:7.1f} busy{peak_mib:8.0f} MiB, {error:.1e} from float32's result")
    if shows_report:
        with mt.enable() as drop_in:
            run()
        print(drop_in.report())
    if not ours.error < 1.5 * theirs.error:
        raise AssertionError("wrong result: it is further from float32's than PyTorch's own is")
    met = [meets("speed", theirs.ms / ours.ms, least), meets("peak memory", ours.peak_mib / theirs.peak_mib, most=1.1)]
    return all([*met, not least_without or meets("speed, library off", without.ms / ours.ms, least_without)])


def compare_verified(name):
    """What verify="always" costs, once each problem has had its first call."""
    run, times = made(MODELS[name][0], torch.bfloat16), {False: [], "always": []}
    with mt.enable():
        for _ in range(6):
            for verify, own in times.items():
                with mi.options(verify=verify):
                    own.append(1e3 * seconds(run))
    off, on = (statistics.median(own[1:]) for own in times.values())
    print(f"{name}: {off:.1f} ms, and {on:.1f} ms verified, which is {on / off:.1f} times as long")


def compare_host_time():
    """Of a convolution that records its gradient, and is too small to keep the GPU busy."""
    x, weight = random((1, 8, 8, 8), torch.bfloat16), random((8, 8, 3, 3), torch.bfloat16).requires_grad_()
    rounds = {contextlib.nullcontext: [], mt.enable: []}
    for _ in range(9):
        for setting, times in rounds.items():
            with setting():
                times.append(1e6 * seconds(lambda: torch.nn.functional.conv2d(x, weight), 1000))
    theirs, ours = map(statistics.median, rounds.values())
    print(f"\na tiny convolution: PyTorch {theirs:.1f} us, ours {ours:.1f} us")
    return meets("host time", ours / theirs, most=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", action="store_true", help="show who ran each op")
    parser.add_argument("--only", default="", help="a part of the names of the models to run, such as VAE")
    parser.add_argument("--verify", action="store_true", help='measure only the cost of verify="always"')
    given = parser.parse_args()
    diffusers.logging.set_verbosity_error()
    banner()
    names = [name for name in MODELS if given.only in name]
    if given.verify:
        for name in names:
            compare_verified(name)
    else:
        sys.exit(not all([*(compare(name, given.report) for name in names), compare_host_time()]))
