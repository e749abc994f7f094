"""What a change did: before against after, and whether it passed the bounds of its guard."""
