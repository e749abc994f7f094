"""Outside programs, real or mocked, that tests start on loopback."""
