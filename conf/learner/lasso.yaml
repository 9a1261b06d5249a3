name: lasso
members: [lasso]
