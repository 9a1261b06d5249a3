"""Any timm model as the patch encoder."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from pathomics.core.errors import PathomicsError, listing
from pathomics.core.extras import optional
from pathomics.core.inference import Runner
from pathomics.core.settings import PATCH_PX, ComputeSettings, EncoderSettings
from pathomics.core.weights import digest_of, read_tensors
from pathomics.features.encoder import Encoder


class _Pooled(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, model: nn.Module, settings: EncoderSettings, published: dict) -> None:
        super().__init__()
        self.model, self._tokens = model, settings.class_and_mean_tokens
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(getattr(settings, name) or published[name])[:, None, None])
        fixed = published["input_size"][-1] if published.get("fixed_input_size") else None
        self._side, self._rim = settings.input_px or fixed or PATCH_PX, round(PATCH_PX * (1 - settings.crop) / 2)
        self._mode = "bilinear" if published.get("interpolation") == "bilinear" else "bicubic"

    def forward(self, rgb: Tensor) -> tuple[Tensor]:
        rgb = rgb[..., self._rim : PATCH_PX - self._rim, self._rim : PATCH_PX - self._rim]
        if rgb.shape[-1] != self._side:
            resized = functional.interpolate(rgb.float(), self._side, mode=self._mode, antialias=True)
            rgb = resized.clamp(0, 1).to(rgb.dtype)
        rgb = (rgb - self.mean) / self.std
        if not self._tokens:
            return (self.model(rgb),)
        tokens = self.model.forward_features(rgb)  # type: ignore[operator]
        return (torch.cat([tokens[:, 0], tokens[:, self.model.num_prefix_tokens :].mean(1)], 1),)  # type: ignore[misc]


def _create(settings: EncoderSettings) -> nn.Module:
    timm = optional("timm", "timm")
    tensors = read_tensors(Path(settings.weights).expanduser()) if settings.weights else None
    try:
        options = {
            key: getattr(timm.layers, value) if key == "mlp_layer" else value for key, value in settings.options.items()
        }
        model = timm.create_model(settings.name, pretrained=tensors is None, num_classes=0, **options)
        missing = model.load_state_dict(tensors, strict=False).missing_keys if tensors else []
    except Exception as error:  # timm's, the hub's and its HTTP client's errors share no base class
        raise PathomicsError(
            f"timm could not load {settings.name} ({type(error).__name__}: {' '.join(str(error).split())[:160]}). "
            "Check encoder.name= and encoder.options=. A gated model needs its terms accepted and HF_TOKEN set; "
            "without a network, give encoder.weights=FILE."
        ) from error
    if missing:
        raise PathomicsError(
            f"{settings.weights} is not for {settings.name}: it lacks {listing(missing, 3)}. Check both."
        )
    return model.eval()


def load_timm_encoder(settings: EncoderSettings, device: torch.device, compute: ComputeSettings) -> Encoder:
    model = _create(settings)
    module, weights = _Pooled(model, settings, model.pretrained_cfg), digest_of(model.state_dict())  # type: ignore[arg-type]
    try:
        with torch.inference_mode():
            _, width = module(torch.zeros(1, 3, PATCH_PX, PATCH_PX))[0].shape
    except (AssertionError, AttributeError, RuntimeError, ValueError) as error:
        raise PathomicsError(
            f"{settings.name} does not give one vector for a patch ({error}). Set encoder.input_px= to its input size, "
            "or for a transformer without pooling, encoder.class_and_mean_tokens=true."
        ) from error
    patches = Runner(
        settings.name,
        module,
        device,
        side_px=PATCH_PX,
        finish=lambda outputs: (outputs[0].cpu(),),
        half=compute.wants_half(device.type),
        batch_size=compute.batch_size or (4 if device.type == "cpu" else None),
    )
    return Encoder(patches, patches, weights, width)
