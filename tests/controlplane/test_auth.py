import pytest

from controlplane.auth import Authenticator, Grant, identity_from_claims
from model.access import LOCAL
from model.errors import Refused
from store import tokens
from tests.support.stored import NOW

GRANTS = [Grant("email", "Lead@example.com", "operator"), Grant("groups", "support", "viewer", frozenset({"rag"}))]


def test_the_first_token_switches_sign_in_on_and_revoking_it_does_not_switch_it_off(store):
    gate = Authenticator(store)
    gate.refresh()
    assert gate.identify(None) == LOCAL

    with store.write() as session:
        secret = tokens.create(session, "ci", "app", ["rag"], NOW)
    gate.refresh()
    assert (gate.identify(secret).name, gate.identify(secret).services) == ("ci", {"rag"})

    with store.write() as session:
        tokens.revoke(session, "ci", NOW)
    gate.refresh()
    for offered in (secret, None, tokens.digest_of(secret)):
        with pytest.raises(Refused):
            gate.identify(offered)


def test_the_first_grant_that_fits_gives_the_role():
    assert identity_from_claims({"email": "lead@example.com", "groups": ["support"]}, GRANTS).role == "operator"
    assert identity_from_claims({"sub": "7", "groups": ["x", "support"]}, GRANTS).services == {"rag"}


@pytest.mark.parametrize(
    "claims",
    [{"email": "other@example.com"}, {"email": "lead@example.com", "email_verified": False}, {"groups": "supporters"}],
)
def test_a_person_whom_no_grant_fits_has_no_role(claims):
    with pytest.raises(Refused, match="has no role here"):
        identity_from_claims(claims, GRANTS)
