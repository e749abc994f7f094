"""A change's life: its request, checks, prediction, delivery to instances, and automatic rollback."""
