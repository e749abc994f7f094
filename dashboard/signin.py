"""Who is looking at the page, and the sign-in page for those who are not known."""

from __future__ import annotations

import streamlit as st

from controlplane.auth import identity_from_claims
from dashboard.context import Context
from dashboard.ui import static
from model.access import Identity
from model.errors import Refused

# Set by the server's sign-in route, and out of the reach of scripts.
TOKEN_COOKIE = "breakerboard_token"
# In the query, after a token was not accepted.
REFUSED_FLAG = "sign_in"

_FORM_STYLE = """<style>
.bb-form { display: grid; gap: .5rem; margin: 0 }
.bb-form input, .bb-form button { font: inherit; color: inherit; background: transparent; padding: .45rem .75rem;
  border: 1px solid color-mix(in srgb, currentColor 30%, transparent); border-radius: .5rem; width: 100% }
.bb-form button { cursor: pointer }
</style>"""


def current(context: Context) -> Identity | None:
    """Checked again at each call, so a revoked token also stops a page that is already open.

    Call it in every fragment and before every change. Raises `Refused` for a person with no role that may read.
    """
    if not context.authenticator.is_fresh:
        context.authenticator.refresh()
    if context.grants and st.user.get("is_logged_in"):
        return identity_from_claims(st.user.to_dict(), context.grants)
    try:
        who = context.authenticator.identify(st.context.cookies.get(TOKEN_COOKIE))
    except Refused:
        return None
    who.require("read")
    return who


def page(context: Context, problem: str | None = None) -> None:
    """Draws the sign-in page. `problem` is the message of the `Refused` that `current` raised."""
    with st.container(horizontal_alignment="center"), st.container(border=True, width=420):
        st.title("Breakerboard", anchor=False)
        if problem:
            st.text(problem)
            sign_out_button(context)
            return
        if context.grants:
            static.mount("signin", key="signin")
            st.button("Sign in with single sign-on", on_click=st.login, type="primary", width="stretch")
        if REFUSED_FLAG in st.query_params:
            st.error("That token is unknown, revoked, or not a viewer's or an operator's.")
        # A plain form, because only an HTTP reply can set a cookie, and a cookie lets a new tab skip this page.
        st.html(
            f"""{_FORM_STYLE}<form class="bb-form" method="post" action="/api/sign-in">
            <label for="bb-token">Token</label>
            <input id="bb-token" name="token" type="password" autocomplete="current-password" required>
            <button type="submit">Sign in with a token</button></form>"""
        )
        st.caption("Make a token with `breakerboard token create NAME --role operator`.")


def sign_out_button(context: Context) -> None:
    if context.grants and st.user.get("is_logged_in"):
        st.button("Sign out", on_click=st.logout, width="stretch")
    else:
        st.html(
            f'{_FORM_STYLE}<form class="bb-form" method="post" action="/api/sign-out">'
            '<button type="submit">Sign out</button></form>'
        )
