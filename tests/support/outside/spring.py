import json
from urllib.parse import unquote

from tests.support.outside.sites import Page, Site

_ENDPOINT = "/actuator/circuitbreakers"
_AFTER = {"FORCE_OPEN": "FORCED_OPEN", "DISABLE": "DISABLED", "CLOSE": "CLOSED"}
_STATUS = {"CLOSED": "UP", "OPEN": "CIRCUIT_OPEN", "HALF_OPEN": "CIRCUIT_HALF_OPEN"}


def details(state):
    rates = dict.fromkeys(("failureRate", "slowCallRate"), "-1.0%")
    limits = {"failureRateThreshold": "50.0%", "slowCallRateThreshold": "100.0%"}
    calls = dict.fromkeys(("bufferedCalls", "failedCalls", "slowCalls", "slowFailedCalls", "notPermittedCalls"), 0)
    return {**rates, **limits, **calls, "state": state}


def health_body(breakers):
    each = {name: {"status": _STATUS.get(s, "UNKNOWN"), "details": details(s)} for name, s in breakers.items()}
    components = {"circuitBreakers": {"status": "UNKNOWN", "details": each}, "ping": {"status": "UP"}}
    return {"status": "UP", "components": components}


class Spring(Site):
    """A mock of one Spring Boot replica with Resilience4j, down to making a breaker for a name that it lacks."""

    def __init__(self, *names):
        super().__init__()
        self._names = names
        self.updates = []
        self.checks_csrf = self.is_down = False
        self.restart()

    def restart(self):
        self.breakers = dict.fromkeys(self._names, "CLOSED")

    def answer(self, request):
        if self.is_down:
            return Page("", 502)
        if request.command == "GET" and request.path == "/actuator/health":
            return Page(health_body(self.breakers))
        if request.command == "GET" and request.path == _ENDPOINT:
            return Page({"circuitBreakers": {name: details(state) for name, state in self.breakers.items()}})
        if request.command != "POST" or not request.path.startswith(f"{_ENDPOINT}/"):
            return Page({"status": 404, "error": "Not Found"}, 404)
        if self.checks_csrf:
            return Page({"status": 403, "error": "Forbidden"}, 403)
        if request.headers["content-type"] != "application/json":
            return Page("", 415)
        name, update = unquote(request.path.removeprefix(f"{_ENDPOINT}/")), json.loads(request.body).get("updateState")
        if update not in _AFTER:
            return Page({"status": 400, "error": "Bad Request"}, 400)
        self.breakers[name] = _AFTER[update]
        self.updates.append((name, update))
        return Page({"circuitBreakerName": name, "currentState": _AFTER[update], "message": "state has been changed"})
