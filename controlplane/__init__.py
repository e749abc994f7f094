"""Everything that acts: changes, alerting, control of outside targets, and who may do what."""
