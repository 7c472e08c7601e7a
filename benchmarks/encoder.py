"""The encoder of examples/dinov2_encoder.py as a captured graph, beside the same model on PyTorch's own ops.

python benchmarks/encoder.py              random weights, bfloat16, images of 518 x 518
python benchmarks/encoder.py --profile    also times each kind of op by itself, from a cold cache
"""

import collections
import functools
import statistics
import sys
import timeit
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from harness import banner, meets, milliseconds, random, verify

import miopen_py as mi

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import dinov2_encoder as example
from dinov2_encoder import EPS, HEADS, LAYERS, PATCH, WIDTH

SIZE = 518


def random_checkpoint(size):
    """With the names and shapes of the real one."""
    normal = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    stored = {"embeddings.cls_token": normal((1, 1, WIDTH))}
    stored["embeddings.position_embeddings"] = normal((1, 1 + (size // PATCH) ** 2, WIDTH))
    layer = {f"attention.attention.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")}
    layer |= {"attention.output.dense": (WIDTH, WIDTH), "mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
    layer |= {"norm1": (WIDTH,), "norm2": (WIDTH,)}
    shapes = {"embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH), "layernorm": (WIDTH,)}
    for number in range(LAYERS):
        shapes |= {f"encoder.layer.{number}.{name}": shape for name, shape in layer.items()}
        stored |= {f"encoder.layer.{number}.layer_scale{n}.lambda1": normal(WIDTH) / 2 for n in (1, 2)}
    for name, shape in shapes.items():
        weight = normal(shape)
        stored[f"{name}.weight"], stored[f"{name}.bias"] = weight / weight[0].size ** 0.5, normal(shape[0]) / 10
    return stored


def on_pytorch(stored, images):
    """The calls that transformers makes."""

    def pair(name):
        return stored[f"{name}.weight"], stored[f"{name}.bias"]

    patches = F.conv2d(images, *pair("embeddings.patch_embeddings.projection"), stride=PATCH).flatten(2).mT
    x = torch.cat([stored["embeddings.cls_token"].expand(len(images), -1, -1), patches], dim=1)
    x = x + stored["embeddings.position_embeddings"]
    for prefix in (f"encoder.layer.{number}" for number in range(LAYERS)):
        normed = F.layer_norm(x, (WIDTH,), *pair(f"{prefix}.norm1"), eps=EPS)
        qkv = [F.linear(normed, *pair(f"{prefix}.attention.attention.{name}")) for name in ("query", "key", "value")]
        heads = F.scaled_dot_product_attention(*(part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in qkv))
        projected = F.linear(heads.transpose(1, 2).flatten(2), *pair(f"{prefix}.attention.output.dense"))
        x = projected * stored[f"{prefix}.layer_scale1.lambda1"] + x
        normed = F.layer_norm(x, (WIDTH,), *pair(f"{prefix}.norm2"), eps=EPS)
        hidden = F.gelu(F.linear(normed, *pair(f"{prefix}.mlp.fc1")))
        x = F.linear(hidden, *pair(f"{prefix}.mlp.fc2")) * stored[f"{prefix}.layer_scale2.lambda1"] + x
    return F.layer_norm(x, (WIDTH,), *pair("layernorm"), eps=EPS)


def captured(function):
    """A graph of `function(stream)`, and its result after one replay."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        function(stream)  # only a warm call can be captured
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        result = function(stream)
    graph.replay()
    torch.cuda.synchronize()
    return graph, result


def waited(function):
    """The median milliseconds until a call's work has ended, with the host's time."""
    times = timeit.repeat(lambda: (function(), torch.cuda.synchronize()), number=1, repeat=21)
    return 1e3 * statistics.median(times)


def profile(module, name, function):
    """Time each distinct call that `function` makes to the library that `module` has under this name."""
    library, groups = getattr(module, name), collections.defaultdict(list)
    with mock.patch.object(module, name, mock.Mock(wraps=library)) as watched:
        function()
    for op, arguments, keywords in watched.method_calls:
        shapes = " ".join(str(tuple(array.shape)) for array in arguments[:2] if hasattr(array, "shape"))
        groups[f"{name}.{op} {shapes}"].append(functools.partial(getattr(library, op), *arguments, **keywords))
    for title, calls in groups.items():
        each = milliseconds(calls[0], repeats=9)
        print(f"    {title:76} {len(calls):2} x {each:6.3f} = {len(calls) * each:6.2f} ms")


def compare(stored, batch):
    wide = {name: torch.from_numpy(array).cuda() for name, array in stored.items()}
    narrow = {name: tensor.bfloat16() for name, tensor in wide.items()}
    images = random((batch, 3, SIZE, SIZE), torch.bfloat16)
    encoder, ours = example.Encoder(stored, batch, SIZE), mi.asarray(images.to(memory_format=torch.channels_last))

    our_graph, our_result = captured(lambda stream: encoder(ours, stream))
    their_graph, their_result = captured(lambda stream: on_pytorch(narrow, images))
    exact = on_pytorch(wide, images.float())
    verify(torch.from_dlpack(our_result), exact, 2 * float((their_result - exact).norm() / exact.norm()))

    our_time, their_time = waited(our_graph.replay), waited(their_graph.replay)
    our_eager, their_eager = waited(lambda: encoder(ours)), waited(lambda: on_pytorch(narrow, images))
    print(f"batch {batch}: ours {our_time:.2f} ms captured, {our_eager:.2f} eager; ", end="")
    print(f"PyTorch {their_time:.2f} captured, {their_eager:.2f} eager")
    print(f"  our graph's speed over eager PyTorch's: {their_eager / our_time:.2f}")
    met = meets("  our graph's speed over PyTorch's graph's", their_time / our_time, least=0.7)
    if "--profile" in sys.argv:
        profile(example, "mi", lambda: encoder(ours))
        profile(sys.modules[__name__], "F", lambda: on_pytorch(narrow, images))
    return met


if __name__ == "__main__":
    banner()
    checkpoint = random_checkpoint(SIZE)
    met = [compare(checkpoint, batch) for batch in (32, 1)]
    sys.exit(not all(met))
