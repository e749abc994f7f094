"""Runs a request: admits it, then tries each path of the chain under its deadline, with its stages."""
