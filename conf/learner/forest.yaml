name: forest
members: [forest]
