"""The resilience policies, one to a module: circuit breaker, retry, rate limit, load shedding and cache."""
