defaults:
  - extract_schema
  - common
  - tissue: checked
  - nuclei: hovernet
  - encoder: resnet50
  - _self_
  - cluster: null
