# NOT RUN: we could not get these weights. The settings are those that its authors publish.
library: timm
name: hf-hub:MahmoodLab/UNI
options: {init_values: 1.0e-5, dynamic_img_size: true}
mpp: 0.5
input_px: 224
