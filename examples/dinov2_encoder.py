"""The whole of facebook/dinov2-small in BF16, with its convolution, its layer norms and every softmax on our ops.

It watches each operator that PyTorch dispatches, to show that none falls back to float32, and compares the result
with the float32 model's. With a GPU that PyTorch can use, it also reports time and peak memory. Needs the [examples]
extra.
"""

import argparse
import collections
import copy
import logging
import statistics
import sys

import torch
from dinov2_first_layer import HEADS, MODEL, PATCH, picture
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AttentionInterface, Dinov2Config, Dinov2Model

import miopen_py.torch as mt

ROUTES = {"miopen_py": "our ops", "eager": "PyTorch's ops", "sdpa": "PyTorch's fused attention"}


def attention(module, query, key, value, attention_mask, scaling, **unused):
    """For inference on images, so with no dropout and no mask."""
    weights = mt.softmax(query @ key.mT * scaling, dim=-1)
    return (weights @ value).transpose(1, 2).contiguous(), weights


AttentionInterface.register("miopen_py", attention)


class LayerNorm(torch.nn.LayerNorm):
    def forward(self, x):
        return mt.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


def variant(model, dtype, route, device):
    model = copy.deepcopy(model).to(device, dtype)
    model.set_attn_implementation(route)
    if route != "miopen_py":
        return model
    for layer in model.modules():
        if type(layer) is torch.nn.LayerNorm:
            layer.__class__ = LayerNorm
    return mt.convert(model)


def load(random_weights, size):
    if random_weights:
        torch.manual_seed(0)
        model = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=HEADS, patch_size=PATCH, image_size=518))
    else:
        model = Dinov2Model.from_pretrained(MODEL)
    # Fit the table of positions to the image once. Otherwise every pass would resample it, in float32.
    tokens = torch.empty(1, 1 + (size // PATCH) ** 2, model.config.hidden_size)
    table = model.embeddings.interpolate_pos_encoding(tokens, size, size)
    model.embeddings.position_embeddings = torch.nn.Parameter(table.contiguous())
    return model.eval()


class Watcher(TorchDispatchMode):
    """Counts operators by name and by the dtype of their result."""

    def __init__(self):
        super().__init__()
        self.names, self.dtypes = collections.Counter(), collections.Counter()

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        results = operator(*arguments, **keywords or {})
        result = results[0] if isinstance(results, tuple | list) else results
        if isinstance(result, torch.Tensor) and result.is_floating_point():
            self.names[operator.name()] += 1
            self.dtypes[result.dtype] += 1
        return results


def check(model, image):
    def encode(encoder):
        return encoder(image.to(encoder.dtype)).last_hidden_state

    ours = variant(model, torch.bfloat16, "miopen_py", image.device)
    with Watcher() as watcher:
        tokens = encode(ours)
    words = "::conv", "norm", "softmax", "attention"
    counts = {name: count for name, count in watcher.names.items() if any(word in name for word in words)}
    print(f"convolutions, norms and softmaxes: {counts}")
    print(f"results of all operators: {dict(watcher.dtypes)}")
    wanted = {"miopen_py::conv": 1, "miopen_py::layer_norm": 25, "miopen_py::softmax": 12}
    if counts != wanted or set(watcher.dtypes) != {torch.bfloat16}:
        sys.exit("a layer left our ops, or BF16")

    exact = encode(variant(model, torch.float32, "eager", image.device))
    theirs = encode(variant(model, torch.bfloat16, "eager", image.device))
    our_error, their_error = (float((result - exact).norm() / exact.norm()) for result in (tokens, theirs))
    print(f"relative distance from float32: {our_error:.4f} on our ops, {their_error:.4f} on PyTorch's own BF16")
    if not our_error < 2 * their_error:
        sys.exit("that is more than rounding explains")


def measure(encoder, images):
    """The median milliseconds of a pass, and the most bytes in use at once, weights included."""
    times = []
    for _ in range(3):
        encoder(images)
    torch.cuda.reset_peak_memory_stats()
    for _ in range(9):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        encoder(images)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times), torch.cuda.max_memory_allocated()


def report(model, images):
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, images {tuple(images.shape)}")
    for dtype in (torch.float32, torch.bfloat16):
        for route, words in ROUTES.items():
            ms, peak = measure(variant(model, dtype, route, "cuda"), images.to("cuda", dtype))
            print(f"{dtype!s:15} {words:26} {ms:8.2f} ms {peak / 2**20:8,.0f} MiB")


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", help="an image file (default: a drawn pattern)")
    parser.add_argument("--size", type=int, default=518, help="pixels a side (default: 518)")
    parser.add_argument("--batch", type=int, default=32, help="images in a timed pass (default: 32)")
    parser.add_argument("--random-weights", action="store_true", help="the same architecture, with no download")
    arguments = parser.parse_args()
    model, image = load(arguments.random_weights, arguments.size), picture(arguments.image, arguments.size)
    print(f"{MODEL}, with {'random' if arguments.random_weights else 'pretrained'} weights")

    log = logging.getLogger("miopen_py")  # it says who runs each new problem, and why
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel(logging.INFO)
    check(model, image.cuda() if torch.cuda.is_available() else image)
    log.setLevel(logging.WARNING)

    if torch.cuda.is_available():
        report(model, image.repeat(arguments.batch, 1, 1, 1))
    else:
        print("PyTorch has no GPU here, so there is no time or peak memory to report")


if __name__ == "__main__":
    main()
