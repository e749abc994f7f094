"""Evaluates each service's alerts, keeps silences, and sends pages and other notifications."""
