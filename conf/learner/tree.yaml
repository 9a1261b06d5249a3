name: tree
members: [tree]
