"""Models of lake temperature: their methods, training and saving."""
