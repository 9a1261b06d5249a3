defaults:
  - doctor_schema
  - common
  - nuclei: hovernet
  - encoder: resnet50
  - _self_
