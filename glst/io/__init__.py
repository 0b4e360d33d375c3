"""Folders, fingerprints, YAML and CSV."""
