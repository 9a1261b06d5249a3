defaults:
  - export_schema
  - common
  - _self_
