"""The prediction server, the cloud and its sites."""

from importlib.util import find_spec

from hedgerow.errors import HedgerowError

if not all(map(find_spec, ("fastapi", "httpx", "prometheus_client", "uvicorn"))):
    raise HedgerowError(
        'This command needs the fleet extra. In Hedgerow\'s folder, run: pip install ".[fleet]"'
    )
