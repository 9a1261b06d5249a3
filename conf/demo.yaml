defaults:
  - demo_schema
  - common
  - _self_
