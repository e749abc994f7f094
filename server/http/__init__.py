"""The HTTP plumbing that routes share. The routes themselves are in `server.routes`."""
