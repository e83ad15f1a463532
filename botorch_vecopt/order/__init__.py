"""Cones, gaps, Pareto sets and scores."""
