"""The streaming pass, the cohort runner and the study."""
