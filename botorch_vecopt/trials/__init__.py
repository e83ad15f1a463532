"""What Ax and Optuna share: an engine rebuilt from their trials, and its result in their terms."""
