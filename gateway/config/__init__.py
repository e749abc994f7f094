"""The gateway's config file: what it may hold, and how it is read and checked."""
