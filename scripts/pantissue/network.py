"""`lite` with five types, and a wider view for telling them apart."""

from torch import Tensor, nn
from torch.nn import functional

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

    def type_logits(self, quarter: Tensor, eighth: Tensor, sixteenth: Tensor) -> Tensor:
        context = sixteenth + _doubled(self.wide(functional.avg_pool2d(sixteenth, 2)))
        context = self.typing8(eighth + _doubled(self.typing16(context)))
        return self.type_detail(quarter) + _doubled(self.type_context(context))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
