# NOT RUN: we could not get these weights. The settings are those that its authors publish.
library: timm
name: hf-hub:prov-gigapath/prov-gigapath
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
mpp: 0.5
crop: 0.875
input_px: 224
