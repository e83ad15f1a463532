"""Confidence regions and the two tests on pairs of them."""
