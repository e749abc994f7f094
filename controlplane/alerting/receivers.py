"""The config file's receivers, which Apprise sends to. Their URLs hold secrets, and go nowhere but to Apprise."""

from __future__ import annotations

import hashlib
import logging
import os
import re
from collections.abc import Sequence
from functools import partial

from controlplane.plane import Receiver
from insights.alerts.notifications import Audience
from model.alerts import Notification
from model.config.notify import NotifySettings
from model.errors import SettingsError


class NotSent(Exception):
    """Says why, in words that hold no part of the receiver's URL."""


_TIMEOUT_S = 30


def build(sections: Sequence[NotifySettings]) -> list[Receiver]:
    """Raises `SettingsError`."""
    receivers: dict[str, Receiver] = {}
    for number, section in enumerate(sections, 1):
        place = f"notify[{number}]"
        url = section.url.get_secret_value() if section.url else os.environ.get(section.url_env or "", "")
        if not (url := url.strip()):
            what = f"the environment variable {section.url_env} is not set" if section.url_env else "url is empty"
            raise SettingsError(f"{place}: {what}")
        kind = _kind(place, url)
        name = section.name or re.sub(r"\W+", "-", kind).lower()
        if name in receivers:
            raise SettingsError(f"{place}: two receivers are named {name}; give each a name of its own")
        receivers[name] = Receiver(Audience(name, section.services, section.min_severity), kind, partial(_send, url))
    return list(receivers.values())


def _kind(place: str, url: str) -> str:
    # Apprise takes a second and 30 MB to load, which a server with no receiver need not pay.
    import apprise

    # Apprise's warnings quote URLs and replies, and so do urllib3's.
    for name in ("apprise", "urllib3"):
        logging.getLogger(name).propagate = False
        logging.getLogger(name).addHandler(logging.NullHandler())
    plugin = apprise.Apprise.instantiate(url)
    if plugin is None:
        hint = "; for a plain webhook write json:// or jsons:// in place of http:// or https://"
        raise SettingsError(f"{place}: Apprise cannot use the URL{hint if url.lower().startswith('http') else ''}")
    return str(plugin.service_name)


def _send(url: str, notification: Notification) -> None:
    import apprise
    from apprise.plugins.pagerduty import NotifyPagerDuty

    plugin = apprise.Apprise.instantiate(url)
    if isinstance(plugin, NotifyPagerDuty):
        # Left alone, it would page again to say that the incident is over.
        incident = hashlib.sha256(f"{notification.service}\n{notification.incident}".encode()).hexdigest()
        plugin.action, plugin.dedup, plugin.click = "map", f"breakerboard-{incident[:32]}", notification.link
    kinds = {"critical": apprise.NotifyType.FAILURE, "warning": apprise.NotifyType.WARNING}
    with apprise.Apprise(plugin).notify(
        title=notification.title,
        body=f"{notification.body}\n{notification.link}",
        notify_type=apprise.NotifyType.SUCCESS if notification.kind == "resolved" else kinds[notification.severity],
        body_format=apprise.NotifyFormat.TEXT,
        timeout=_TIMEOUT_S,
    ) as result:
        if not result:
            raise NotSent(_why(" ".join(entry.message for entry in result.logs()), bool(result.timeout_count)))


def _why(logged: str, timed_out: bool) -> str:
    """Takes only a status code from Apprise's own words."""
    if status := re.search(r"\berror=(\d{3})\b", logged):
        return f"it answered {status[1]}"
    if timed_out:
        return f"it gave no answer within {_TIMEOUT_S} s"
    return "it could not be reached" if "connection error" in logged.lower() else "it did not take the notification"
