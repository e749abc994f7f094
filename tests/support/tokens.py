from contextlib import closing

from model.times import utc_now
from store import tokens
from store.engine.database import Store


def make_tokens(db, services=None, **roles):
    """A token for each name, with its role."""
    with closing(Store(str(db))) as store, store.write() as session:
        return {name: tokens.create(session, name, role, services, utc_now()) for name, role in roles.items()}


def revoke(db, name):
    with closing(Store(str(db))) as store, store.write() as session:
        tokens.revoke(session, name, utc_now())


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}
