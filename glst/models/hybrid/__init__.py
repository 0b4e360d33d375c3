"""The default model: two first guesses, each corrected by LSTMs."""
