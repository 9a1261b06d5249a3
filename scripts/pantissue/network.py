"""`lite` with five types, and a wider view for telling them apart."""

from torch import Tensor, nn
from torch.nn import functional

from pathomics.core.resnet import standardise
from pathomics.nuclei.lite import Lite, conv_norm_relu

TYPE_NAMES = ("other", "lymphocyte", "tumour", "stroma", "epithelium")


class PanTissue(Lite):
    """Normal and malignant epithelium differ in their architecture, which a fourth, coarse stage can see."""

    def __init__(self) -> None:
        super().__init__()
        self.wide = nn.Sequential(*(conv_norm_relu(256, 256, 3) for _ in range(3)))
        self.typing16 = conv_norm_relu(256, 96, 1)
        self.typing8 = conv_norm_relu(96, 64, 3)
        self.type_detail = nn.Conv2d(64, len(TYPE_NAMES), 1)
        self.type_context = nn.Conv2d(64, len(TYPE_NAMES), 1)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        half, quarter, eighth, sixteenth = self.trunk(standardise(rgb))
        eighth = self.merge8(sixteenth, eighth)
        quarter = self.merge4(eighth, quarter)
        quarter = quarter + self.refine4(quarter)
        outline = functional.pixel_shuffle(self.outline(self.merge2(quarter, half)), 2)
        context = sixteenth + _doubled(self.wide(functional.avg_pool2d(sixteenth, 2)))
        context = self.typing8(eighth + _doubled(self.typing16(context)))
        return outline[:, 0], outline[:, 1:], self.type_detail(quarter) + _doubled(self.type_context(context))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
