"""Carries overrides to breakers that run outside the SDK: in Resilience4j and in Envoy."""
