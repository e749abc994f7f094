"""The labels that say which arm of a trial a request ran in. docs/protocol.md explains them."""

ARM_LABEL = "bb_trial"
# Only on requests with a key. Requests of one key are alike, so a verdict has to know how much keys differ.
KEYS_LABEL = "bb_trial_keys"
# The keys of each arm are hashed into this many buckets.
KEY_BUCKETS = 50


def arm_name(version: int, *, is_tried: bool) -> str:
    """The value of `ARM_LABEL`. That of `KEYS_LABEL` adds a space and the bucket's number."""
    return f"v{version} {'trial' if is_tried else 'control'}"
