# Gated attention on the patch embeddings.
name: attention
members: [attention]
