"""Statistics: confidence intervals, percentiles, change points, and the test for drifting scores."""
