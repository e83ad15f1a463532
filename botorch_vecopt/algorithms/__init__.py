"""Decisions: state and belief in; new state, next arms and answer out."""
