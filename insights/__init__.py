"""Pure rules over counts and histograms. They take `now`, do no I/O, and never import the store."""
