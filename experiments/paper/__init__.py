"""What `experiments.reproduce` trains, and the tables and figures that it makes."""
