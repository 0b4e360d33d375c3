"""Outside data, as lazy daily arrays with canonical names, units and axes."""

from glst.sources.catalog import catalog
from glst.sources.opening import open_depth, open_forcing, open_ice, open_target
from glst.sources.spec import Source

__all__ = ["Source", "catalog", "open_depth", "open_forcing", "open_ice", "open_target"]
