"""One rank of a program that knows nothing of this package: python two_ranks.py RANK FOLDER

It trains the same model under each of PyTorch's three wrappers, and saves the weights.
"""

import datetime
import sys

import torch
from torch import distributed, nn
from torch.distributed import fsdp


class Recurrent(nn.Sequential):
    def forward(self, x):
        norm, lstm = self
        return lstm(norm(x.flatten(2).mT))[0]


def network():
    """Its odd sizes leave most of its parameters unaligned in FSDP's flat buffers."""
    torch.manual_seed(0)
    convolutional = nn.Sequential(nn.Conv2d(3, 5, 3), nn.BatchNorm2d(5), nn.Tanh(), nn.GroupNorm(1, 5))
    return nn.Sequential(convolutional, Recurrent(nn.LayerNorm(5), nn.LSTM(5, 3, batch_first=True)))


def batches(rank):
    return torch.randn(3, 2, 3, 5, 5, generator=torch.Generator().manual_seed(rank))


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), 1.0)
    for x in batches(distributed.get_rank()):
        optimizer.zero_grad()
        model(x).sin().mean().backward()
        optimizer.step()


def under_ddp(model):
    train(nn.parallel.DistributedDataParallel(model))
    return list(model.parameters())


def under_fsdp1(model):
    blocks = fsdp.wrap.CustomPolicy(lambda module: isinstance(module, nn.Sequential))
    sharded = fsdp.FullyShardedDataParallel(model, device_id=torch.device("cpu"), auto_wrap_policy=blocks)
    train(sharded)
    with sharded.summon_full_params(sharded):
        return [parameter.clone() for parameter in model.parameters()]


def under_fsdp2(model):
    mesh = distributed.init_device_mesh("cpu", (2,))
    for block in [*model, model]:
        fsdp.fully_shard(block, mesh=mesh)
    train(model)
    return [parameter.full_tensor() for parameter in model.parameters()]


WRAPPERS = [under_ddp, under_fsdp1, under_fsdp2]

if __name__ == "__main__":
    rank, folder = sys.argv[1:]
    timeout = datetime.timedelta(minutes=5)
    distributed.init_process_group("gloo", f"file://{folder}/store", timeout, world_size=2, rank=int(rank))
    torch.save([trained(network()) for trained in WRAPPERS], f"{folder}/{rank}.pt")
    distributed.destroy_process_group()
