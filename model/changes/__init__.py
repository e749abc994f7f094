"""An operator's changes, and the config that a service's change log adds up to."""
