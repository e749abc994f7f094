"""Extra work on a sample of requests, off the request's path: late calls, shadow calls and scoring."""
