"""From observations to a belief."""
