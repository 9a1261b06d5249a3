"""Our small networks: three stages of ResNet18 and a light decoder that predict HoVer-Net's three maps."""

from torch import Tensor, nn
from torch.nn import functional

from pathomics.networks.resnet import ResNetTrunk, standardise


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


def _conv_norm_relu(inputs: int, outputs: int, size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _Merge(nn.Module):
    """Doubles the resolution of coarse features and refines them with finer ones."""

    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(coarse, outputs, 1, bias=False)
        self.fine = nn.Conv2d(fine, outputs, 1, bias=False)
        self.refine = _conv_norm_relu(outputs, outputs, 3)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.refine(self.fine(fine) + _doubled(self.coarse(coarse)))


class Lite(nn.Module):
    """Maps RGB in 0..1 to a nucleus logit, two distances and, at a quarter of the size, type logits."""

    def __init__(self, types: int) -> None:
        super().__init__()
        self.trunk = ResNetTrunk(depths=(2, 2, 2), bottleneck=False)
        self.merge8 = _Merge(256, 128, 96)
        self.merge4 = _Merge(96, 64, 64)
        self.refine4 = _conv_norm_relu(64, 64, 3)
        self.merge2 = _Merge(64, 64, 32)
        self.outline = nn.Conv2d(32, 3 * 4, 3, padding=1)
        # A nucleus has one type, so a quarter of the resolution is enough.
        self.type_detail = nn.Conv2d(64, types, 1)
        self.type_context = nn.Conv2d(96, types, 1)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        half, quarter, eighth, sixteenth = self.trunk(standardise(rgb))
        eighth = self.merge8(sixteenth, eighth)
        quarter = self.merge4(eighth, quarter)
        quarter = quarter + self.refine4(quarter)
        # A pixel shuffle that gives each map a plane of its own, which is what the decoder reads.
        phases = self.outline(self.merge2(quarter, half)).unflatten(1, (3, 2, 2))
        outline = phases.permute(0, 1, 4, 2, 5, 3).contiguous().flatten(4).flatten(2, 3)
        return outline[:, 0], outline[:, 1:], self.type_logits(quarter, eighth, sixteenth)

    def type_logits(self, quarter: Tensor, eighth: Tensor, sixteenth: Tensor) -> Tensor:
        return self.type_detail(quarter) + _doubled(self.type_context(eighth))


class PanTissue(Lite):
    """Normal and malignant epithelium differ in their architecture, which a fourth, coarse stage can see."""

    def __init__(self, types: int) -> None:
        super().__init__(types)
        self.wide = nn.Sequential(*(_conv_norm_relu(256, 256, 3) for _ in range(3)))
        self.typing16 = _conv_norm_relu(256, 96, 1)
        self.typing8 = _conv_norm_relu(96, 64, 3)
        self.type_context = nn.Conv2d(64, types, 1)

    def type_logits(self, quarter: Tensor, eighth: Tensor, sixteenth: Tensor) -> Tensor:
        context = sixteenth + _doubled(self.wide(functional.avg_pool2d(sixteenth, 2)))
        return super().type_logits(quarter, self.typing8(eighth + _doubled(self.typing16(context))), sixteenth)


ARCHITECTURES: dict[str, type[Lite]] = {"lite": Lite, "pantissue": PanTissue}
