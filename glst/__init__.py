"""Daily lake surface temperature, reconstructed from weather.

The names below load on first use, so that `import glst` and `glst --help` are quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
