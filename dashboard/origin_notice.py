"""Says which origin the figures are from, where a range has several."""

from dashboard.ui import markup
from insights.traffic.other_origins import are_strays, left_out
from insights.traffic.summary import Summary
from model.config.services import ServiceSettings

_HOW = " To choose the origin, set traffic_from in the service's settings."


def draw(summary: Summary, settings: ServiceSettings) -> None:
    if summary.source is None or not summary.other_sources or settings.traffic_from:
        return
    sentence = left_out(summary.source, summary.other_sources)
    if are_strays(summary.source, summary.other_sources):
        markup.show(markup.notice("warn", markup.strong(sentence), _HOW))
    else:
        markup.show(markup.aside(sentence, _HOW))
