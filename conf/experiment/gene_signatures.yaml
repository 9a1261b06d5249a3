# @package _global_
# Gene sets compared by logistic regression, beside an elastic net on all their genes and the clinical columns.
defaults:
  - override /learner: elastic_net

learner:
  n_selected: null
  clip_sd: null
  tune: false
repeats: 100
compare: [gene_sets, pca, sources]
# The mean AUCs that the benchmark reports for its sets, on the 45 patients of Kim et al. 2018.
published: {Lu: 0.831, Clinical: 0.8, Tang: 0.735, He: 0.689, Zhou: 0.624, Lee: 0.606}
