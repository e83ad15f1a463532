"""The settings of a run: checked, revised and stored alike behind every door."""
