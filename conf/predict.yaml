defaults:
  - predict_schema
  - common
  - _self_
