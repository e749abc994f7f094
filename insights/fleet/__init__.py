"""What the reports of instances and targets add up to: the chain, health, breakers, and what can be changed."""
