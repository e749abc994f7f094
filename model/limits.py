"""The stated limits, set well above real use. docs/deployment.md lists them for users."""

from datetime import timedelta

BODY_BYTES = 16 * 1024 * 1024
NESTING = 32
BATCH_RECORDS = 10_000
CLOCK_AHEAD = timedelta(minutes=5)

SERVICES = 1_000
LIVE_INSTANCES = 5_000
# Distinct names of each kind in one service.
NAMES = {"path": 100, "score": 100, "stage": 100, "breaker": 500, "cause": 50, "error": 200, "release": 5_000}
NAMES |= dict.fromkeys(("first_path", "later_path", "primary"), NAMES["path"])

# A service or a name that nothing has mentioned for this long is no longer listed, and frees its place.
RETIRED_AFTER = timedelta(days=30)
