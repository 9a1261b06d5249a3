name: elastic_net
members: [elastic_net]
