"""Finds the modules of a package, so that adding a route, a job or a command means adding one file."""

import importlib
import pkgutil
from typing import Any


def offered(package: str, attribute: str) -> list[Any]:
    """The value of `attribute` in each module of `package` that has it, by module name."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = [importlib.import_module(f"{package}.{module.name}") for module in found if module.name != "__main__"]
    return [getattr(module, attribute) for module in modules if hasattr(module, attribute)]
