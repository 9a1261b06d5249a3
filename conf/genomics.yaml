defaults:
  - genomics_schema
  - common
  - _self_
