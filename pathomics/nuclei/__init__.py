"""Nucleus networks and the decoder of their maps."""
