defaults:
  - extract_schema
  - common
  - nuclei: hovernet
  - encoder: resnet50
  - _self_
  - cluster: null
