"""Label tables: their layout, their join to the image files, and what their columns mean."""
