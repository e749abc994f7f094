"""Background work, one module for each kind.

A module's `async def lead(runtime)` runs on exactly one of the servers that share a store. It is cancelled when that
server stops or loses the lead, and started again if it raises. Its `def install(runtime)`, if it has one, runs on
every server before it serves.

A reload does not stop a job. It reads `runtime.settings` at each use, or follows `runtime.each_settings()`.
"""
