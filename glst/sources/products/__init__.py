"""What is particular to each product's files."""
