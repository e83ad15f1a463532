"""The run that every front door drives."""
