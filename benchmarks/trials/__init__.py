"""Trials, guards, verdicts with no control group, and autopilot, in simulated worlds."""
