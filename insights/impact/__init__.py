"""What a change did: against its control group or the time before, and whether it passed the bounds of its guard."""
