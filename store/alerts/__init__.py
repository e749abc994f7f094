"""Alerts, silences, and the outbox of notifications."""
