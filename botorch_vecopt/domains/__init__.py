"""Where the arms come from: a fixed pool, or a space that is sampled."""
