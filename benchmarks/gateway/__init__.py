"""The gateway beside LiteLLM's proxy, and the HTTP clients that it could have been built on."""
