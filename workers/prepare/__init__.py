"""From the input's numbers to points in the search space."""
