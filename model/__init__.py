"""The types that all of the server shares, and how figures are written. Nothing here does I/O."""
