"""The Intake catalog that ships with glst."""

from importlib.resources import files

from intake.catalog.local import YAMLFileCatalog

# Also `intake.cat.glst`, through an entry point.
builtin = YAMLFileCatalog(str(files("glst.catalogs") / "glst.yaml"), name="glst", ttl=float("inf"))
builtin.force_reload()


def catalog() -> YAMLFileCatalog:
    """The Intake catalog of inputs. An entry's `to_dask()` gives a lazy, canonical dataset."""
    return builtin
