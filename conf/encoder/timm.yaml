# Any timm model: encoder=timm encoder.name=vit_small_patch16_224
library: timm
name: ""
