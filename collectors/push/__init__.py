"""Records and scores that apps send over HTTP: parsing them, and storing them in batches."""
