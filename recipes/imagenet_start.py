"""Start a residual encoder from ImageNet's ConvNeXt-Atto."""

import timm
import torch
from torch import Tensor, nn

from napari_her2.networks.fcn import FCN

SOURCE = "convnext_atto.d2_in1k"


@torch.no_grad()
def start_from_imagenet(network: FCN, tissue: Tensor) -> None:
    """Copy the weights, with kernels cut down to their middles.

    Batch norm takes the place of layer norm, and is set to give what that gives on `tissue`, a normalised image.
    """
    source, outputs = timm.create_model(SOURCE, pretrained=True).eval(), {}
    for module in source.modules():
        module.register_forward_hook(lambda module, _, output: outputs.update({module: output}))
    source(tissue)

    def match(norm: nn.BatchNorm2d, original: nn.Module, sign: Tensor | int = 1) -> None:
        deviation, mean = torch.std_mean(outputs[original], (0, 2, 3))
        norm.weight.copy_(deviation * sign)
        norm.bias.copy_(mean)

    for (entry, norm, *blocks), stage in zip(network.stages, source.stages, strict=False):
        if stage is source.stages[0]:
            entry.weight.copy_(source.stem[0].weight)
            match(norm, source.stem[1], source.stem[1].weight.sign())
        else:
            entry.weight.copy_(stage.downsample[1].weight * stage.downsample[0].weight[:, None, None])
            match(norm, stage.downsample[1])
        for block, original in zip(blocks, stage.blocks, strict=False):
            spatial, norm, widen, _, narrow = block.branch
            middle = slice(3 - block.trim, 4 + block.trim)
            spatial.weight.copy_(original.conv_dw.weight[..., middle, middle])
            match(norm, original.norm, original.norm.weight.sign())
            widen.load_state_dict(original.mlp.fc1.state_dict())
            narrow.weight.copy_(original.mlp.fc2.weight * original.gamma[:, None, None, None])
            narrow.bias.copy_(original.mlp.fc2.bias * original.gamma)
