defaults:
  - train_schema
  - common
  - learner: ensemble
  - _self_
  - experiment: null
