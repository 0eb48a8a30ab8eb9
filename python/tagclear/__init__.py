"""Remove open-chromatin bias from CUT&Tag (PATTY), and normalize histone marks jointly (JMnorm)."""

from typing import Any

import lazy_loader

from tagclear.runtime.caches import provide_caches

_import_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

provide_caches()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from tagclear.runtime.resources import version

        return version()
    return _import_public_name(name)
