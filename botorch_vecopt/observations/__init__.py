"""From rows of results to one mean and its noise for each arm."""
