# NOT RUN: we could not get these weights. The settings are those that its authors publish.
library: timm
name: hf-hub:paige-ai/Virchow2
options: {mlp_layer: SwiGLUPacked, act_layer: silu}
class_and_mean_tokens: true
# 256 px at this size become 224 px at 0.5 µm.
mpp: 0.4375
input_px: 224
