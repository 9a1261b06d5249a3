# @package _global_
# LASSO-Cox, with a threshold that finds nine in ten of the events by the horizon.
defaults:
  - override /learner: lasso_cox

sensitivity: 0.9
