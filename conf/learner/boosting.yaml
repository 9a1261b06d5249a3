name: boosting
members: [boosting]
