name: survival_forest
members: [survival_forest]
selector: minimal_depth
n_selected: 50
clip_sd: null
