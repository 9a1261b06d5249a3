# @package _global_
# A random survival forest with minimal-depth selection, and risk groups by Youden's index at one year.
defaults:
  - override /learner: survival_forest

folds: 10
repeats: 3
