"""The dashboard's sign-in by token. The cookie opens the pages only: the API never accepts it."""

from urllib.parse import parse_qs, parse_qsl, urlencode, urlsplit

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from dashboard.signin import REFUSED_FLAG, TOKEN_COOKIE
from model.errors import Refused
from server.http.dependencies import CurrentRuntime, read_body

router = APIRouter(prefix="/api", include_in_schema=False)

_KEPT_S = 30 * 86_400


@router.post("/sign-in")
async def sign_in(request: Request, runtime: CurrentRuntime) -> Response:
    form = parse_qs((await read_body(request))[:2000].decode(errors="replace"))
    token = form.get("token", [""])[0].strip()
    authenticator = await runtime.authenticator.freshened()
    try:
        who = authenticator.identify(token)
        who.require("read")
    except Refused:
        return _back(request, refused=True)
    response = _back(request)
    if who.signed_in:
        secure = runtime.url.startswith("https:") or request.url.scheme == "https"
        response.set_cookie(TOKEN_COOKIE, token, _KEPT_S, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = _back(request)
    response.delete_cookie(TOKEN_COOKIE)
    return response


def _back(request: Request, *, refused: bool = False) -> Response:
    """To the page that the form was on, so that a notification's link survives signing in."""
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Refused("forbidden", "sign in and out from the dashboard's own page")
    try:
        page = urlsplit(request.headers.get("referer", "/"))
    except ValueError:
        page = urlsplit("/")
    query = [(name, value) for name, value in parse_qsl(page.query) if name != REFUSED_FLAG]
    query += [(REFUSED_FLAG, "refused")] if refused else []
    return RedirectResponse("/" + page.path.lstrip("/\\") + (f"?{urlencode(query)}" if query else ""), 303)
