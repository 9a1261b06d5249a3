"""Hydra's config groups. The defaults themselves are in the commands' dataclasses."""
