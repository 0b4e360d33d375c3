"""A run: its file, its inputs, its stages and its scores."""
