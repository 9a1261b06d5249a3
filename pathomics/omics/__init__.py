"""Expression tables, counts, and enrichment."""
