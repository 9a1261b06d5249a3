"""The larger network that `pantissue` learns from. It is not shipped."""

import timm
from torch import Tensor, nn
from torch.nn import functional

from pathomics.networks.resnet import standardise
from pathomics.nuclei.small import Merge, conv_norm_relu, doubled

ENCODER = "convnext_tiny.fb_in22k"


class Teacher(nn.Module):
    """ConvNeXt, with ImageNet's weights from the hub or a file, under a wider decoder. Its outputs are `Lite`'s."""

    def __init__(self, types: int, weights: str | None = None) -> None:
        super().__init__()
        self.trunk = timm.create_model(
            ENCODER,
            pretrained=True,
            pretrained_cfg_overlay={"file": weights} if weights else None,
            features_only=True,
            drop_path_rate=0.2,
        )
        # ConvNeXt starts at a quarter of the size, which is too coarse for edges.
        self.edges = nn.Sequential(nn.Conv2d(3, 48, 4, 2, 1), nn.GELU(), conv_norm_relu(48, 48, 3))
        self.merges = nn.ModuleList(Merge(*each) for each in ((768, 384, 256), (256, 192, 192), (192, 96, 128)))
        self.refine4, self.merge2 = conv_norm_relu(128, 128, 3), Merge(128, 48, 64)
        self.outline = nn.Conv2d(64, 3 * 4, 3, padding=1)
        self.type_detail, self.type_context = nn.Conv2d(128, types, 1), nn.Conv2d(192, types, 1)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rgb = standardise(rgb)
        *finer, coarsest = self.trunk(rgb)
        merged = [coarsest]
        for merge, fine in zip(self.merges, finer[::-1], strict=True):
            merged.append(merge(merged[-1], fine))
        quarter = merged[-1] + self.refine4(merged[-1])
        outline = functional.pixel_shuffle(self.outline(self.merge2(quarter, self.edges(rgb))), 2)
        return outline[:, 0], outline[:, 1:], self.type_detail(quarter) + doubled(self.type_context(merged[-2]))
