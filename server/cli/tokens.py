"""`breakerboard token`. These work on the store itself, so they need no server and no token."""

from typing import Annotated, Literal

import typer

from breakerboard._protocol.fields import NAME_LENGTH
from model.times import utc_now
from server.cli.common import DEFAULT_DB, DbOption, fail, opened

commands = typer.Typer(help="Make, list and revoke access tokens.", no_args_is_help=True)


def register(app: typer.Typer) -> None:
    app.add_typer(commands, name="token")


@commands.command()
def create(
    name: Annotated[str, typer.Argument(help="Whose it is. The change log shows this as the actor.")],
    role: Annotated[Literal["app", "viewer", "operator"], typer.Option(help="What it may do.")],
    service: Annotated[list[str] | None, typer.Option(help="Limit it to this service; can be repeated.")] = None,
    db: DbOption = DEFAULT_DB,
) -> None:
    """Create a token and print it once. As soon as any token exists, the server requires sign-in."""
    from store import tokens

    if not (name.strip() and name.isprintable() and len(name) <= NAME_LENGTH):
        fail(f"a token's name must have 1 to {NAME_LENGTH} printable characters")
    with opened(db) as store, store.write() as session:
        secret = tokens.create(session, name, role, service, utc_now())
    print(secret)


@commands.command("list")
def list_tokens(db: DbOption = DEFAULT_DB) -> None:
    """List the tokens: name, role, services, and when each was made or revoked."""
    from store import tokens

    with opened(db, must_exist=True) as store, store.read() as session:
        for token in tokens.every(session):
            services = "all services" if token.services is None else ", ".join(sorted(token.services))
            state = f"revoked {token.revoked_at:%Y-%m-%d}" if token.revoked_at else f"made {token.created_at:%Y-%m-%d}"
            print(token.name, token.role, services, state, sep="\t")


@commands.command()
def revoke(name: str, db: DbOption = DEFAULT_DB) -> None:
    """Revoke a token. Running servers refuse it within a second."""
    from store import tokens

    with opened(db, must_exist=True) as store, store.write() as session:
        tokens.revoke(session, name, utc_now())
    print(f"Revoked {name}.")
