"""Daily lake surface temperature, reconstructed from weather."""
