"""Reading slides, finding tissue and laying grids."""
