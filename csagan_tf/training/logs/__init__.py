"""What training records and shows between its steps."""
