name: lasso_cox
members: [cox]
selector: lasso_cox
n_selected: 30
