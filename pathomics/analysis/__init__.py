"""The parts of a study: each computes its statistics and adds its tables, figures and text to a report."""
