"""Nucleus measurements, embeddings, density maps and pooling."""
