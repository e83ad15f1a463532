"""What is asked: metrics, constraints, tolerances and the guarantee."""
