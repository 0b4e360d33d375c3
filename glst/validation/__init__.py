"""Score a cube against observations."""
