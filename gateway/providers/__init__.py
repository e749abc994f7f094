"""The side that faces model providers: calling them, and reading their replies, streams and errors."""
