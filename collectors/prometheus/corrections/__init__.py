"""When a source's queries are corrected, what the old ones wrote is read again."""
