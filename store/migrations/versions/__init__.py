"""One migration for each version of the store format."""
