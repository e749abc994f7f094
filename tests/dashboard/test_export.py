from dashboard.export import export
from model.times import Range
from tests.support.on_call import OnCall
from tests.support.stored import add, ago, later
from tests.support.traffic import fallen, steady


def test_the_report_tells_the_trouble_the_change_and_what_it_did(store):
    on_call = OnCall(store)
    add(store, steady(100, 300) + fallen(100, 300))
    on_call.deadline(1000)
    on_call.wait(300)
    add(store, steady(200, 280, on_call.now), on_call.now)

    with on_call.view() as view:
        report = export(view, Range(ago(minutes=10), later(minutes=5))).content.decode()

    for words in ("50% of requests fell back", "Deadline of primary set to 1,000 ms", "went from 50% to 0%"):
        assert words in report
