"""The config file's schema. The tables for sources are in `collectors`, beside the presets that they name."""
