"""Small requests to the local archive server, and checks of what they give."""

import numpy as np
from archive_server import signal

import glst

BOX = [-84, 44, -83.5, 44.5]
LATENT = "surface_upward_latent_heat_flux"


def read(entry, **parameters):
    return glst.catalog()[entry](**parameters).to_dask().compute(scheduler="threads")


def assert_known(field, usual):
    expected = usual + signal(field.time.values, field.lat.values, field.lon.values)
    np.testing.assert_allclose(field, expected, atol=1e-3, rtol=1e-6, err_msg=field.name)


def glsea(period="2011-01", box=BOX):
    return glst.catalog().glsea(box=box, period=period).to_dask()


def kept(tmp_path):
    return sorted((tmp_path / "cache").rglob("[0-9]*.zip"))
