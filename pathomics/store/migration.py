"""Gives the settings of older slide files and models the values that their missing keys stood for."""

from typing import Any


def migrated_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Without a `tissue.method` the mask was CLAM's, and no `regions.classes` took all however many there were."""
    if "method" in settings["tissue"]:
        return settings
    regions = settings["regions"] | {"classes": settings["regions"]["classes"] or ["*"]}
    return settings | {"tissue": settings["tissue"] | {"method": "clam"}, "regions": regions}


def migrated_record(mask: dict[str, Any]) -> dict[str, Any]:
    """The settings in the mask stage's record."""
    return {"tissue.method": "clam"} | mask
