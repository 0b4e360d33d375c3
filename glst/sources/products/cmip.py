"""Tables under the variable names of CMIP, CORDEX and ISIMIP, each of which has its fixed units."""

from glst.sources.cf.quantities import (
    AIR,
    HIGHEST_AIR,
    LATENT,
    LONGWAVE,
    LOWEST_AIR,
    PRECIPITATION,
    SENSIBLE,
    SHORTWAVE,
)
from glst.sources.formats.tables.forms import TableForm
from glst.sources.products.product import Product

PRODUCT = Product(
    table=TableForm(
        known_by=r"^(tas|tasmax|tasmin|hurs|rsds|rlds|sfcwind)(adjust|_K)?( ?[(\[].*)?$",
        variables={
            "tas(adjust|_k)?": (AIR, "K"),
            "tasmax(adjust|_k)?": (HIGHEST_AIR, "K"),
            "tasmin(adjust|_k)?": (LOWEST_AIR, "K"),
            "tdps": ("dew_point_temperature", "K"),
            "hurs(adjust)?": ("relative_humidity", "%"),
            "sfcwind(adjust|_m_s_1)?": ("wind_speed", "m s-1"),
            "uas": ("eastward_wind", "m s-1"),
            "vas": ("northward_wind", "m s-1"),
            "ps(adjust|_pa)?": ("surface_air_pressure", "Pa"),
            "clt": ("cloud_area_fraction", "%"),
            "rsds(adjust|_w_m_2)?": (SHORTWAVE, "W m-2"),
            "rlds(adjust|_w_m_2)?": (LONGWAVE, "W m-2"),
            "hfls": (LATENT, "W m-2"),
            "hfss": (SENSIBLE, "W m-2"),
            "pr(adjust|_kg_m_2_s_1)?": (PRECIPITATION, "kg m-2 s-1"),
        },
        missing=(1e20,),
        is_one_place=True,
    )
)
