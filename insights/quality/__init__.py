"""Each path's scores: how they compare, and whether they have dropped or stopped."""
