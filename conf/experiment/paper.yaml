# @package _global_
# The published recipe: every feature, standardised, and no tuning.
learner:
  n_selected: null
  clip_sd: null
  tune: false
