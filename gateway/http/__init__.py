"""The side that faces clients: who may call, what they ask, and how they are answered."""
