name: knn
members: [knn]
