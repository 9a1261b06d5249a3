"""Labels and the patient matrix."""
