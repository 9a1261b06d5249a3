"""The slide file."""
