"""The config file's receivers, which Apprise sends to. Their URLs hold secrets, and go nowhere but to Apprise."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import httpx

from controlplane.alerting import pagers
from controlplane.plane import Receiver
from insights.alerts.notifications import Audience
from model.alerts import Notification
from model.config.notify import NotifySettings
from model.errors import SettingsError


class NotSent(Exception):
    """Says why, in words that hold no part of the receiver's URL."""


_TIMEOUT_S = 30
# A message with less room than this beside its link, such as an SMS, goes without the link.
_LEAST_TEXT = 100


def build(sections: Sequence[NotifySettings]) -> list[Receiver]:
    """Raises `SettingsError`."""
    receivers: dict[str, Receiver] = {}
    for number, section in enumerate(sections, 1):
        place = f"notify[{number}]"
        url = section.secret_url(place)
        plugin = _plugin(place, url)
        kind = str(plugin.service_name)
        name = section.name or re.sub(r"\W+", "-", kind).lower()
        if name in receivers:
            raise SettingsError(f"{place}: two receivers are named {name}; give each a name of its own")
        audience = Audience(name, section.services, section.min_severity, section.repeat_after, pagers.is_pager(plugin))
        receivers[name] = Receiver(audience, kind, partial(_send, url))
    return list(receivers.values())


def _plugin(place: str, url: str) -> Any:
    # Apprise takes a second and 30 MB to load, which a server with no receiver need not pay.
    import apprise

    # Apprise's warnings quote URLs and replies, and so do urllib3's.
    for name in ("apprise", "urllib3"):
        logging.getLogger(name).propagate = False
        logging.getLogger(name).handlers = [logging.NullHandler()]
    plugin = apprise.Apprise.instantiate(url)
    if plugin is None:
        hint = "; for a plain webhook write json:// or jsons:// in place of http:// or https://"
        raise SettingsError(f"{place}: Apprise cannot use the URL{hint if url.lower().startswith('http') else ''}")
    return plugin


def _send(url: str, notification: Notification) -> None:
    import apprise

    plugin = apprise.Apprise.instantiate(url)
    if not pagers.is_pager(plugin):
        return _notify(plugin, notification)
    for page in notification.pages:
        plugin = apprise.Apprise.instantiate(url)
        pagers.address(plugin, notification, page)
        if notification.kind != "resolved" or not _closed_by_alias(plugin, notification):
            _notify(plugin, notification)
    return None


def _closed_by_alias(plugin: Any, notification: Notification) -> bool:
    try:
        reply = pagers.close_by_alias(plugin, f"{notification.title}\n{notification.body}", _TIMEOUT_S)
    except httpx.HTTPError as error:
        raise NotSent(_why("connection error", isinstance(error, httpx.TimeoutException))) from None
    if reply is not None and not reply.is_success:
        raise NotSent(f"it answered {reply.status_code}")
    return reply is not None


def _notify(plugin: Any, notification: Notification) -> None:
    import apprise

    notify_type = apprise.NotifyType.FAILURE if notification.severity == "critical" else apprise.NotifyType.WARNING
    if notification.kind == "resolved":
        # Only a success closes a pager's incident. Elsewhere it is drawn green, which takes evidence.
        is_success = notification.ending == "resolved" or pagers.is_pager(plugin)
        notify_type = apprise.NotifyType.SUCCESS if is_success else apprise.NotifyType.INFO
    body = f"{notification.body}\n{notification.link}"
    # Unless the URL says what to do with a long message, Apprise sends it whole, and the receiver refuses it.
    if plugin.overflow_mode == apprise.OverflowMode.UPSTREAM:
        plugin.overflow_mode = apprise.OverflowMode.TRUNCATE
        shares_room = plugin.title_maxlen <= 0 or plugin.overflow_amalgamate_title
        body = _fitted(notification, plugin.body_maxlen - (len(notification.title) + 16 if shares_room else 0))
    with apprise.Apprise(plugin).notify(
        title=notification.title,
        body=body,
        notify_type=notify_type,
        body_format=apprise.NotifyFormat.TEXT,
        timeout=_TIMEOUT_S,
    ) as result:
        if not result:
            raise NotSent(_why(" ".join(entry.message for entry in result.logs()), bool(result.timeout_count)))


def _fitted(notification: Notification, room: int) -> str:
    """Cuts the text, not the link."""
    text, link = notification.body, f"\n{notification.link}"
    if len(text) + len(link) > room and room - len(link) < _LEAST_TEXT:
        link = ""
    return (text if len(text) + len(link) <= room else f"{text[: max(0, room - len(link) - 3)]}...") + link


def _why(logged: str, timed_out: bool) -> str:
    """Takes only a status code from Apprise's own words."""
    if status := re.search(r"\berror=(\d{3})\b", logged):
        return f"it answered {status[1]}"
    if timed_out:
        return f"it gave no answer within {_TIMEOUT_S} s"
    return "it could not be reached" if "connection error" in logged.lower() else "it did not take the notification"
