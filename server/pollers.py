"""The pollers that the config file asks for."""

from __future__ import annotations

from collectors.config import SourceSettings, TargetSettings
from collectors.health.poller import HealthPoller
from collectors.polling.poller import Poller
from collectors.prometheus.config import MetricsSource
from collectors.prometheus.query_poller import PrometheusPoller
from collectors.prometheus.scrape_poller import ScrapePoller
from controlplane.plane import ControlPlane
from server.target_poller import TargetPoller


def build(settings: SourceSettings, plane: ControlPlane | None) -> list[Poller]:
    """With no plane they store nothing, and change nothing."""
    store = plane.store if plane else None
    metrics: list[MetricsSource] = [*settings.prometheus, *settings.scrape]
    targets: list[TargetSettings] = [*settings.resilience4j, *settings.envoy]
    return [
        *(TargetPoller(target, replica, plane) for target in targets for replica in target.replicas),
        *(PrometheusPoller(source, metrics, store) for source in settings.prometheus),
        *(ScrapePoller(source, metrics, store) for source in settings.scrape),
        *map(HealthPoller, settings.health),
    ]
