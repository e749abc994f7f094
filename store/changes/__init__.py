"""The change log, and the status of each guarded change."""
