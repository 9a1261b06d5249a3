"""Learners, selection, validation and the saved model."""
