"""Listens, runs the workers, and drains them at a signal."""

import signal
import socket
import sys

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from gateway.app import GatewayApp
from gateway.config.environment import is_loopback
from gateway.config.schema import GatewayConfig
from gateway.config.tables import GatewayConfigError

# Longer than load balancers keep an idle connection, so that they never send on one that is being closed.
KEEP_ALIVE_S = 75
# For the requests that the drain cut off to be answered and recorded.
LAST_WORDS_S = 1
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}


class GatewayWorkers(Multiprocess):
    def terminate_all(self) -> None:
        """With the port still open here, a client would wait out the drain in its queue, and not go elsewhere."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()

    def run(self) -> None:
        super().run()
        if any(worker.exitcode == STARTUP_FAILURE for worker in self.processes):
            sys.exit(STARTUP_FAILURE)


def serve(config: GatewayConfig, host: str, port: int, workers: int) -> None:
    if not config.clients and not is_loopback(host):
        raise GatewayConfigError(
            f"anyone who can reach {host} could spend the providers' keys;"
            " add a [[clients]] table with a name and a key_env, or listen on 127.0.0.1"
        )
    settings = uvicorn.Config(
        GatewayApp(config),
        workers=workers,
        lifespan="on",
        ws="none",
        log_config=LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=config.drain_s + LAST_WORDS_S,
    )
    listener = _listen(host, port)
    # uvicorn raises the signal again once it has drained, and a clean stop should have status 0.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit(0))
    shown = f"[{host}]" if ":" in host else host
    print(f"The gateway is running at http://{shown}:{listener.getsockname()[1]}/v1", flush=True)
    if workers == 1:
        uvicorn.Server(settings).run([listener])
    else:
        GatewayWorkers(settings, [listener]).run()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise GatewayConfigError(f"cannot listen on {host}:{port}: {error.strerror}; change --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
