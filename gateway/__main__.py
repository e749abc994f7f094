"""What `breakerboard gateway` turns into, so that the process carries none of the server's imports."""

import sys
from pathlib import Path

from gateway.config.doubts import doubts_about
from gateway.config.reading import read_config
from gateway.config.schema import GatewayConfig
from gateway.config.tables import GatewayConfigError, at
from gateway.services import check_services
from gateway.serving import serve


def load(file: Path) -> GatewayConfig:
    config = read_config(file)
    with at(str(file)):
        check_services(config)
    for doubt in doubts_about(config):
        print(f"Warning: {file}: {doubt}", file=sys.stderr)
    return config


def main(file: str, host: str, port: str, workers: str) -> None:
    try:
        serve(load(Path(file)), host, int(port), int(workers))
    except GatewayConfigError as error:
        sys.exit(f"breakerboard: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
