# @package _global_
# From counts: ComBat-seq, VST, SMOTE, gradient boosting on the genes that SHAP selects, and clusters of patients.
defaults:
  - override /learner: boosting

learner:
  selector: shap
  n_selected: 100
  clip_sd: null
  oversample: true
counts: vst
folds: 10
repeats: 3
clusters: true
