"""What the files of known products leave unsaid or get wrong. Each product has one module."""
