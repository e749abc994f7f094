"""What every polled source shares: its schedule, its HTTP client, and its address in the config file."""
