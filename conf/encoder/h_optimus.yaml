# NOT RUN: we could not get these weights. The settings are those that its authors publish.
library: timm
name: hf-hub:bioptimus/H-optimus-0
options: {init_values: 1.0e-5, dynamic_img_size: false}
mean: [0.707223, 0.578729, 0.703617]
std: [0.211883, 0.230117, 0.177517]
# 256 px at this size become 224 px at 0.5 µm.
mpp: 0.4375
input_px: 224
