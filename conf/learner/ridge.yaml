# Linear, on every feature: the baseline that a selection of features must beat.
name: ridge
members: [ridge]
n_selected: null
