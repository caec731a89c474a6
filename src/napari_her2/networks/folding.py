"""Folding batch normalisation into the convolution before it."""

import itertools

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def fold_batch_norm(network: nn.Module) -> None:
    """Rewrite a network that is in evaluation mode, in place, so that it computes the same with fewer layers."""
    for module in list(network.modules()):
        for (name, first), (next_name, second) in itertools.pairwise(list(module.named_children())):
            # Not its subclasses: timm's hold an activation.
            if isinstance(first, nn.Conv2d) and type(second) is nn.BatchNorm2d:
                module.add_module(name, fuse_conv_bn_eval(first, second))
                module.add_module(next_name, nn.Identity())
