"""The alert rules, the life of an alert from pending to resolved, and which notifications are due."""
