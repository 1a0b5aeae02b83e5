import torch


def build():
    layer = torch.nn.Conv2d(3, 2, 32)
    layer.weight.data = torch.arange(2 * 3 * 32 * 32).reshape(2, 3, 32, 32) / 2**20
    layer.bias.data.zero_()
    return layer
