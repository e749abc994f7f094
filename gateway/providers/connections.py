"""The connections to providers, which all paths of a worker share."""

import aiohttp


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # With a limit, calls that hang on one provider would make those to its fallback queue.
        connector=aiohttp.TCPConnector(limit=0),
        # The paths' deadlines cancel a call, and an operator can move those.
        timeout=aiohttp.ClientTimeout(),
        # A cookie from one client's call must not go out with another's.
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Content-Type": "application/json", "User-Agent": "breakerboard-gateway"},
    )


async def read_some(response: aiohttp.ClientResponse) -> bytes:
    """Empty at the end of the reply. What arrived before a connection broke is given before the error is raised."""
    try:
        return await response.content.readany()
    except aiohttp.ClientError:
        # aiohttp raises while it still holds that, and has no public way to get it.
        if arrived := response.content._read_nowait(-1):
            return arrived
        raise
