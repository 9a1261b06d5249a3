name: svm
members: [svm]
