"""The scripts that pages load. They come from this server, plotly.js too, so nothing needs another host."""

from __future__ import annotations

import gzip
import hashlib
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import streamlit as st
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_ASSETS = files("dashboard") / "assets"
_COMPAT = files("dashboard.streamlit_compat")
_SCRIPTS = {each.name: each for each in (*_ASSETS.iterdir(), *_COMPAT.iterdir()) if each.name.endswith(".js")}
# In each URL, so that a browser may keep a script for ever.
_EDITION = hashlib.sha256(
    b"".join([version("plotly").encode(), *(_SCRIPTS[name].read_bytes() for name in sorted(_SCRIPTS))])
).hexdigest()[:12]
_SCRIPTS["plotly.js"] = files("plotly") / "package_data" / "plotly.min.js"

_SHEETS = (_ASSETS / "page.css", _ASSETS / "chart.css", _ASSETS / "requests.css", _COMPAT / "streamlit.css")
STYLE = f"<style>{''.join(sheet.read_text('utf-8') for sheet in _SHEETS)}</style>"
ICON = (_ASSETS / "icon.svg").read_text("utf-8")


def mount(script: str, *, key: str, data: bytes | None = None, **callbacks: Any) -> None:
    """Runs the default export of assets/SCRIPT.js, and again whenever `data` changes.

    A callback named `on_NAME_change` is called when the script has set its state NAME.
    """
    module = f"`${{location.origin}}/assets/{_EDITION}/{script}.js`"
    js = f"export default async (component) =>\n(await import({module})).default(component);"
    component = st.components.v2.component(f"breakerboard_{script}", js=js, isolate_styles=False)
    component(key=state_key(script, key), data=data, **callbacks)


def state_key(script: str, key: str) -> str:
    """Where the session keeps a mounted script's state. It may not hold two underscores in a row, as a name may."""
    return f"{script}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


def _serve(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _SCRIPTS:
        return Response(status_code=404)
    headers = {"cache-control": "public, max-age=31536000, immutable", "vary": "accept-encoding"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_packed(name), headers=headers | {"content-encoding": "gzip"}, media_type="text/javascript")
    return Response(_SCRIPTS[name].read_bytes(), headers=headers, media_type="text/javascript")


@cache
def _packed(name: str) -> bytes:
    return gzip.compress(_SCRIPTS[name].read_bytes(), compresslevel=3)


ROUTES = [Route("/assets/{edition}/{name}", _serve)]
