"""Single requests and their scores: storing and searching them."""
