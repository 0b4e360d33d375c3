"""The Intake catalog that ships with glst, under any that a site lays over it."""

import os
from functools import cache
from importlib.resources import files

import yaml
from intake.catalog.exceptions import CatalogException
from intake.catalog.local import YAMLFileCatalog

from glst.errors import GlstError


def catalog() -> YAMLFileCatalog:
    """Return the Intake catalog of inputs.

    Entries of the files in GLST_CATALOG are added, and replace those of the same name.

    Returns
    -------
    intake.catalog.local.YAMLFileCatalog
        An entry's `to_dask()` gives a lazy dataset with canonical names and units.

    Examples
    --------
    >>> "era5" in catalog()
    True
    """
    return _layered(os.environ.get("GLST_CATALOG", ""))


def __getattr__(name: str) -> YAMLFileCatalog:
    # `intake.cat.glst`, through an entry point. Loading imports the drivers, which import this package.
    if name == "builtin":
        return catalog()
    raise AttributeError(name)


@cache
def _layered(site_files: str) -> YAMLFileCatalog:
    layered = _load(str(files("glst.catalogs") / "glst.yaml"))
    for path in reversed([*filter(None, site_files.split(os.pathsep))]):
        try:
            for name, entry in _load(path).walk(depth=1).items():
                layered[name] = entry
        except (OSError, CatalogException, yaml.YAMLError) as error:
            raise GlstError(f"GLST_CATALOG names {path}, which is not an Intake catalog: {error}") from None
    return layered


def _load(path: str) -> YAMLFileCatalog:
    loaded = YAMLFileCatalog(path, name="glst", ttl=float("inf"))
    loaded.force_reload()
    return loaded
