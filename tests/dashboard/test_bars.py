from breakerboard._protocol.records import Record
from dashboard.pages.requests import bars
from insights.traffic.waterfall import waterfall


def test_an_attempt_shows_its_model_as_text_and_its_usage():
    usage = {"tokens": 1200, "input_tokens": 1000, "cached_tokens": 600, "output_tokens": 200}
    shown = bars.waterfall(waterfall(Record("primary", 5, model="<big>", **usage, service="svc")), ["primary"])
    assert "&lt;big&gt;, 1,200 tokens (1,000 in, 600 of them cached, 200 out)" in shown
