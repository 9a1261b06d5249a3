defaults:
  - evaluate_schema
  - common
  - _self_
