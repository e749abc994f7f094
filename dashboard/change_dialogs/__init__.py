"""The dialogs that confirm a change, and what became of it."""
