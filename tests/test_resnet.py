"""examples/resnet18.py, held against the same network in PyTorch."""

import re
import runpy

import numpy as np
import pytest
import support
import torch
import torch.nn.functional as F

EXAMPLE, SIZE = support.ROOT / "examples/resnet18.py", 64


def resnet18(weights, x):
    def conv_norm(conv, norm, x, stride=1):
        weight = weights[f"{conv}.weight"]
        vectors = (weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2), *vectors)

    x = F.max_pool2d(F.relu(conv_norm("conv1", "bn1", x, 2)), 3, 2, 1)
    for name in [f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)]:
        halves = f"{name}.downsample.0.weight" in weights
        y = F.relu(conv_norm(f"{name}.conv1", f"{name}.bn1", x, 1 + halves))
        shortcut = conv_norm(f"{name}.downsample.0", f"{name}.downsample.1", x, 2) if halves else x
        x = F.relu(conv_norm(f"{name}.conv2", f"{name}.bn2", y) + shortcut)
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


@pytest.mark.vgpu
@pytest.mark.once
def test_resnet18_matches_pytorch(tmp_path):
    output = support.python(EXAMPLE, "--size", str(SIZE), "--logits", tmp_path / "logits.npy").stdout

    example = runpy.run_path(str(EXAMPLE))
    stored = example["load_file"](example["hf_hub_download"](example["MODEL"], "model.safetensors"))
    weights = {name: support.wide(array) for name, array in stored.items()}
    expected = resnet18(weights, torch.from_numpy(example["picture"](None, SIZE)))[0].numpy()
    wide, narrow = np.load(tmp_path / "logits.npy")
    assert np.abs(wide - expected).max() < 1e-5 * np.ptp(expected)
    assert np.abs(narrow - expected).max() < 3e-2 * np.ptp(expected)
    assert narrow.argmax() == expected.argmax()

    layers = re.findall(r"^(\S+) +(\w+) \(.*\) (\w+) +(\w+) ", output, re.MULTILINE)
    assert [layer[1:3] for layer in layers] == [("float32", "NCHW")] * 44 + [("bfloat16", "NHWC")] * 44
    assert [backend for name, *_, backend in layers if name in ("bn1", "act1", "maxpool")] == ["miopen"] * 3 + [
        "hip"
    ] * 3
