from insights.fleet.controls import BreakerControl, Controls
from tests.insights.histories import NOW, reporter

EVERY = ("open", "closed", "auto")
POD = reporter(breakers=[{"name": "primary"}])


def target(*offers, source="edge", succeeded_at=NOW):
    poll = {"source": source, "system": "Envoy", "succeeded_at": succeeded_at, "offers": offers}
    return reporter(source, "target", poll=poll)


def offer(breaker="llm", can=("open",), **fields):
    return {"breaker": breaker, "can": can, **fields}


def test_settings_can_be_changed_unless_only_targets_run_the_service():
    assert Controls([]).takes_settings
    assert Controls([reporter(kind="source")]).takes_settings
    assert Controls([POD, target()]).takes_settings
    assert not Controls([target(), reporter(kind="source")]).takes_settings


def test_a_breaker_that_no_target_offers_can_be_forced_only_through_an_instance():
    assert Controls([POD, target(offer())]).breaker("primary") == BreakerControl(EVERY, None, ())
    assert Controls([target(offer())]).breaker("primary").positions == ()


def test_a_target_gives_only_the_positions_it_offers_unless_the_code_has_that_breaker_too():
    assert Controls([POD, target(offer())]).breaker("llm").positions == ("open", "auto")
    assert Controls([POD, target(offer("primary"))]).breaker("primary").positions == EVERY


def test_what_replicas_offer_is_said_once_and_any_ones_danger_counts():
    replicas = [target(offer(note="Drains.")), target(offer(note="Drains.", danger="Callers get 503."), offer("db"))]
    control = Controls(replicas).breaker("llm")
    assert Controls(replicas).offered == ["llm", "db"]
    assert control.danger == "Callers get 503."
    own, expiry = control.notes
    assert (own, "Envoy cannot end an override" in expiry) == ("Drains.", True)


def test_a_breaker_that_can_only_be_watched_needs_no_word_on_expiry():
    control = Controls([target(offer(can=()))]).breaker("llm")
    assert (control.notes, {"open", "closed"} & set(control.positions)) == ((), set())


def test_an_override_concerns_whoever_has_the_breaker_or_might():
    fleet = {
        "pod": POD,
        "owner": target(offer(), offer("primary")),
        "sibling": target(),
        "stranger": target(offer("db"), source="other"),
        "unheard": target(source="new", succeeded_at=None),
    }

    def concerned(name, of):
        return [who for who, each in fleet.items() if Controls(list(fleet.values())).concerns(each, name, of)]

    assert concerned("forced", "llm") == ["owner", "sibling", "unheard"]
    assert concerned("forced", "primary") == ["pod", "owner", "sibling", "unheard"]
    assert concerned("forced", "cache") == ["pod", "unheard"]
    assert concerned("failure_threshold", "llm") == ["pod"]
