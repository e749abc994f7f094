"""The connection to the server: sends records and reports, and polls for the config. No request waits on it."""
