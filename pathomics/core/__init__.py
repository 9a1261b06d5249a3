"""Errors, settings, devices, files and tables."""
