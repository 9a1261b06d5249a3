name: logistic
members: [logistic]
