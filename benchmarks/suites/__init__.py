"""Each suite lists its tables as `REPORTS`."""
