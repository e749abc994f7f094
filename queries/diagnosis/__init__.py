"""Loads what a service's diagnosis needs, and ranks the findings."""
