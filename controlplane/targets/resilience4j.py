"""Resilience4j's `circuitbreakers` actuator endpoint, on one replica."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from breakerboard._protocol.reports import Forced
from controlplane.targets.adapter import Http, Snapshot, TargetBreaker, TargetError, get_object
from model.resilience4j import SYSTEM, breaker_state

# DISABLE lets every call through. CLOSE would not hold: the breaker could trip again.
_UPDATES: dict[Forced | None, str] = {"open": "FORCE_OPEN", "closed": "DISABLE", None: "CLOSE"}
_ENDPOINT = "/circuitbreakers"


class Resilience4j:
    system = SYSTEM
    neutral = _UPDATES[None]

    def __init__(self, http: Http, url: str) -> None:
        """`url` is the app's, its actuator's, or the endpoint's own."""
        self._http = http
        path = urlsplit(url).path.rstrip("/")
        self._below = "" if path.endswith(_ENDPOINT) else _ENDPOINT if path else f"/actuator{_ENDPOINT}"

    async def look(self) -> Snapshot:
        status, body = await get_object(self._http, self._below)
        listed = body.get("circuitBreakers")
        if isinstance(listed, list):
            raise TargetError("this Resilience4j lists only its breakers' names, so a change could not be verified")
        if not isinstance(listed, dict):
            raise TargetError(
                f"HTTP {status}, with no list of breakers. Give the actuator's URL, and add circuitbreakers to "
                "management.endpoints.web.exposure.include"
            )
        breakers = {}
        for name, details in listed.items():
            state, forced = breaker_state(details.get("state")) or ("unknown", None)
            switches = {way: {name: update} for way, update in _UPDATES.items() if way}
            breakers[name] = TargetBreaker(state, forced, switches)
        return Snapshot(breakers, {name: _UPDATES[breaker.forced] for name, breaker in breakers.items()})

    async def set(self, switches: Mapping[str, str]) -> None:
        """Only for names that `look` gave: for any other, the actuator makes a new breaker and reports success."""
        for name, update in switches.items():
            path = f"{self._below}/{quote(name, safe='')}"
            status, _ = await self._http.call("POST", path, json={"updateState": update})
            if status == 403:
                raise TargetError("HTTP 403: Spring Security refuses the POST; exempt the actuator from its CSRF check")
            if status >= 300:
                raise TargetError(f"the actuator answered the change with HTTP {status}")
