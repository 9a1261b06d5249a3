defaults:
  - doctor_schema
  - common
  - nuclei: hovernet
  - _self_
