"""HoVer-Net as TIAToolbox runs it: eager float32, nothing folded, a branch at a time. The baseline on a GPU."""

import torch
from torch import Tensor
from torch.nn import functional


def plain_hovernet(weights: dict[str, Tensor], rgb: Tensor) -> Tensor:
    """The nucleus logit, the two distances and the type logits, joined along the channels."""

    def conv(x: Tensor, name: str, **options: int) -> Tensor:
        return functional.conv2d(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"), **options)

    def activate(x: Tensor, name: str) -> Tensor:
        parts = (weights[f"{name}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(x, *parts).relu_()

    def crop(x: Tensor, like: Tensor) -> Tensor:
        return functional.pad(x, [(like.shape[2] - x.shape[2]) // 2] * 4)

    x, skips = activate(conv(rgb, "conv0./", padding=3), "conv0.bn"), []
    for stage, depth in enumerate((3, 4, 6, 3)):
        total = conv(x, f"d{stage}.shortcut", stride=2 if stage else 1)
        for index in range(depth):
            unit, strided = f"d{stage}.units.{index}", stage and not index
            x = activate(
                conv(activate(total, f"{unit}.preact/bn") if index else x, f"{unit}.conv1"), f"{unit}.conv1/bn"
            )
            x = conv(
                functional.pad(x, [0, 1, 0, 1] if strided else [1] * 4), f"{unit}.conv2", stride=2 if strided else 1
            )
            total = total + conv(activate(x, f"{unit}.conv2/bn"), f"{unit}.conv3")
        skips.append(x := activate(total, f"d{stage}.blk_bna.bn"))
    bottom, outputs = conv(x, "conv_bot"), []
    for branch in ("np", "hv", "tp"):
        x = bottom
        for level, depth in ((3, 8), (2, 4), (1, 0)):
            name, x = f"decoder.{branch}.u{level}", functional.interpolate(x, scale_factor=2.0)
            x = conv(x + crop(skips[level - 1], x), f"{name}.conva", padding=0 if depth else 1)
            for unit in (f"{name}.dense.units.{index}" for index in range(depth)):
                new = activate(conv(activate(x, f"{unit}.preact_bna/bn"), f"{unit}.conv1"), f"{unit}.conv1/bn")
                new = conv(new, f"{unit}.conv2", groups=4)
                x = torch.cat([x[:, :, 1:-1, 1:-1], new], 1)
            x = conv(activate(x, f"{name}.dense.blk_bna.bn"), f"{name}.convf") if depth else x
        outputs.append(conv(activate(x, f"decoder.{branch}.u0.bn"), f"decoder.{branch}.u0.conv"))
    return torch.cat([outputs[0][:, 1:] - outputs[0][:, :1], *outputs[1:]], 1)
