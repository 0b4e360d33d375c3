"""A server on 127.0.0.1 that answers in the archives' layouts, with known synthetic values."""

import gzip
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import roots_legendre

HOUR = pd.Timedelta(hours=1)
GAUSSIAN = {rows: np.degrees(np.arcsin(roots_legendre(rows)[0]))[::-1] for rows in (576, 880)}
ERA5_GRID = np.linspace(90, -90, 721), np.arange(1440) / 4
GLSEA_GRID = 38.8749872 + 0.0140155173 * np.arange(838), -92.4199507 + 0.0140155173 * np.arange(1181)
SHORE = 45.6  # the reanalyses have land north of this latitude
AVERAGE = "_surface_Mixed_intervals_Average"
# Stem and name: the value about which it varies, and its units.
CFSR = {
    ("tmp2m", "Temperature_height_above_ground"): (278.15, "K"),
    ("wnd10m", "u-component_of_wind_height_above_ground"): (3, "m/s"),
    ("wnd10m", "v-component_of_wind_height_above_ground"): (-4, "m/s"),
    ("dswsfc", f"Downward_Short-Wave_Radiation_Flux{AVERAGE}"): (150, "W.m-2"),
    ("dlwsfc", f"Downward_Long-Wave_Radp_Flux{AVERAGE}"): (300, "W.m-2"),
    ("lhtfl", f"Latent_heat_net_flux{AVERAGE}"): (60, "W.m-2"),
    ("shtfl", f"Sensible_heat_net_flux{AVERAGE}"): (30, "W.m-2"),
}
# Code: the value about which it varies, the size of its variation, and its units.
ERA5 = {
    "128_167_2t": (278.15, 1, "K"),
    "128_168_2d": (274.15, 1, "K"),
    "128_165_10u": (3, 1, "m s**-1"),
    "128_166_10v": (-4, 1, "m s**-1"),
    "128_164_tcc": (0.4, 0.01, "(0-1)"),
    "128_134_sp": (99_000, 1, "Pa"),
    "235_035_msdwswrf": (150, 1, ""),
    "235_036_msdwlwrf": (300, 1, ""),
    "235_034_mslhf": (-60, -1, ""),
    "235_033_msshf": (-30, -1, ""),
    "235_037_msnswrf": (140, 1, ""),
    "235_038_msnlwrf": (-50, 1, ""),
    "235_043_mer": (-12 / 86_400, -1 / 86_400, ""),
    "235_055_mtpr": (20 / 86_400, 1 / 86_400, ""),
}
BUOY_YEARS = {
    **{f"4500{n}": [2010] for n in range(1, 9)},
    "45004": [2009, 2011],
    "45012": [2010],
    "sgnw3": [2010],
}


def signal(days, lat, lon):
    """What every field adds to its usual value, on a day's mean. Bilinear interpolation keeps it exactly."""
    lon = (np.asarray(lon) + 180) % 360 - 180
    day = pd.DatetimeIndex(days).day.to_numpy()[:, None, None]
    return day / 10 + 0.2 * (np.asarray(lat)[:, None] - 45) + 0.05 * (lon + 84)


def _hourly(starts, lat, lon, heat):
    """The signal in the hours that start at these times, with a daily cycle; land adds heat."""
    cycle = np.where(starts.hour == 17, 4.6, -0.2)[:, None, None]
    return signal(starts, lat, lon) + cycle + 200 * heat * (lat > SHORE)[:, None]


class StatusError(Exception):
    def __init__(self, status, message="Not today"):
        super().__init__(message)
        self.status = status


def _require(condition, status=404):
    if not condition:
        raise StatusError(status)


def _netcdf(name, values, coords, units, time_units="hours since 1900-01-01", **more):
    dataset = xr.Dataset({name: (tuple(coords), np.float32(values), {"units": units}), **more}, coords)
    if "time_bounds" in more:
        dataset.time.attrs["bounds"] = "time_bounds"
    dataset.time.encoding |= {"units": time_units, "dtype": "float64"}
    if name in ("sst", "ice_concentration"):
        dataset[name].encoding["_FillValue"] = -99999
    return bytes(dataset.to_netcdf(engine="scipy"))


def _subset(query, lat, lon):
    south, north, west, east = (float(query[edge]) for edge in ("south", "north", "west", "east"))
    _require(query["accept"] == "netcdf" and 0 <= west <= east <= 360, 400)
    return lat[(lat >= south) & (lat <= north)], lon[(lon >= west) & (lon <= east)]


def _cfsr(server, query, folder, year, stem, system, month):
    _require(folder == ("3" if year < "2011" else "4") and month.startswith(year) and year >= "1979")
    _require(system == ("gdas" if month < "201104" else "cdas1"))
    rows, name, first = 576 if year < "2011" else 880, query["var"], pd.Timestamp(f"{month}01")
    lat, lon = _subset(query, GAUSSIAN[rows], np.arange(2 * rows) * 180 / rows)
    space = {"lat": np.float32(lat), "lon": np.float32(lon)}
    if (stem, name) == ("soilt1", "Temperature_depth_below_surface_layer"):
        soil = np.where(lat > SHORE, 290, np.nan)[:, None] + 0 * lon
        coords = {"time": [pd.Timestamp(query["time_start"][:-1])], "depth_below_surface_layer": [0.05]}
        return _netcdf(name, soil[None, None], coords | space, "K")
    _require((stem, name) in CFSR and query["temporal"] == "all", 400)
    if 24 * first.days_in_month * len(lat) * len(lon) > server.most_values:
        raise StatusError(403, "Request Too Large")
    starts = pd.date_range(first, periods=24 * first.days_in_month, freq="h")
    usual, units = CFSR[stem, name]
    values, since = usual + _hourly(starts, lat, lon, stem.endswith("htfl")), f"Hour since {first:%Y-%m-%d}"
    values[starts.normalize().isin(pd.to_datetime(server.gaps))] = np.nan
    cycle_starts = {"reftime": ("time", starts.floor("6h"), {"standard_name": "forecast_reference_time"})}
    if not name.endswith(AVERAGE):
        coords = {"time": starts + HOUR, "height_above_ground": [2.0 if stem == "tmp2m" else 10.0]}
        return _netcdf(name, values[:, None], coords | space, units, since, **cycle_starts)
    cycles = values.reshape(-1, 6, *values.shape[1:]).cumsum(axis=1) / np.arange(1, 7)[:, None, None]
    bounds = ("time", "bounds"), np.column_stack([starts.floor("6h"), starts + HOUR])
    return _netcdf(
        name,
        cycles.reshape(values.shape),
        {"time": starts + HOUR} | space,
        units,
        time_bounds=bounds,
        **cycle_starts,
    )


def _era5_analysis(query, month, code, start, end):
    hours = pd.date_range(f"{month}01", periods=24 * pd.Timestamp(f"{month}01").days_in_month, freq="h")
    _require(code in ERA5 and [start, end] == list(hours[[0, -1]].strftime("%Y%m%d%H")))
    _require(query["var"] == re.sub(r"^(?=\d)", "VAR_", code[8:].upper()), 400)
    (lat, lon), (usual, size, units) = _subset(query, *ERA5_GRID), ERA5[code]
    values = usual + size * _hourly(hours, lat, lon, False)
    return _netcdf(query["var"], values, {"time": hours, "latitude": lat, "longitude": lon}, units)


def _era5_mask(query):
    lat, lon = _subset(query, *ERA5_GRID)
    coords = {"time": [pd.Timestamp("1979")], "latitude": lat, "longitude": lon}
    return _netcdf("LSM", (np.where(lat > SHORE, 0.9, 0.1)[:, None] + 0 * lon)[None], coords, "(0-1)")


def _era5_forecasts(constraint, month, code, start, end):
    first, after = (pd.to_datetime(each, format="%Y%m%d%H") for each in (start, end))
    _require(code in ERA5 and start.startswith(month) and {start[6:], end[6:]} == {"0106", "1606"})
    name, ends = constraint.split("[")[0], re.findall(r"\[(\d+):1:(\d+)\]", constraint)
    whole = pd.date_range(first, after, freq="12h")[:-1], np.arange(1, 13), *ERA5_GRID
    _require(
        name == code[8:].upper()
        and all(int(b) < len(axis) for axis, (_, b) in zip(whole, ends, strict=True)),
        400,
    )
    runs, hours, lat, lon = (axis[int(a) : int(b) + 1] for axis, (a, b) in zip(whole, ends, strict=True))
    starts = pd.DatetimeIndex([run + (hour - 1) * HOUR for run in runs for hour in hours])
    values = ERA5[code][0] + ERA5[code][1] * _hourly(starts, lat, lon, code.endswith("hf"))
    maps = {
        "forecast_initial_time": np.array((runs - pd.Timestamp("1900")) // HOUR, ">i4"),
        "forecast_hour": hours.astype(">i4"),
        "latitude": lat.astype(">f8"),
        "longitude": lon.astype(">f8"),
    }
    return dods(name, values.astype(">f4"), maps)


def dods(name, values, maps):
    """A grid in OPeNDAP's binary form."""
    axes = {dim: f"[{dim} = {len(axis)}]" for dim, axis in maps.items()}
    kinds = {dim: "Int32" if axis.dtype.kind == "i" else "Float64" for dim, axis in maps.items()}
    declared = "".join(f"        {kinds[dim]} {dim}{axes[dim]};\n" for dim in maps)
    header = (
        f"Dataset {{\n    Grid {{\n     ARRAY:\n        Float32 {name}{''.join(axes.values())};\n"
        f"     MAPS:\n{declared}    }} {name};\n}} file.nc;\n\nData:\n"
    )
    arrays = (
        np.array([each.size] * 2, ">u4").tobytes() + each.tobytes() for each in (values, *maps.values())
    )
    return header.encode() + b"".join(arrays)


def _erddap(server, constraint, dataset):
    name = {"GLSEA_GCS": "sst", "GLSEA_ACSPO_GCS": "sst", "GL_Ice_Concentration_GCS": "ice_concentration"}[
        dataset
    ]
    stamps = pd.date_range("1995-01-01 12:00", f"{server.newest} 12:00")
    stamps = stamps if name == "sst" else stamps[~stamps.month.isin([7, 8, 9, 10])]
    seconds = "seconds since 1970-01-01T00:00:00Z"
    if constraint == "time":
        return _netcdf("unused", np.zeros(len(stamps)), {"time": stamps}, "1", seconds)
    _require(constraint.startswith(f"{name}["), 400)
    ends = re.findall(r"\[\((.*?)\):1:\((.*?)\)\]", constraint)
    ends = [np.array([end[:-1] for end in ends[0]], "M8[s]"), *np.array(ends[1:], float)]
    chosen = []
    for axis, (low, high) in zip((stamps.values, *GLSEA_GRID), ends, strict=True):
        _require(axis[0] <= low <= high <= axis[-1])
        chosen.append(axis[np.abs(axis - low).argmin() : np.abs(axis - high).argmin() + 1])
    days, lat, lon = chosen
    _require(len(days) * len(lat) * len(lon) <= server.most_values, 413)
    values = 6 + signal(days, lat, lon) + (dataset == "GLSEA_ACSPO_GCS")
    values[:, lat > 45.3] = np.nan
    values[:, lat < 43.9] = 0.2
    coords = {"time": days, "latitude": lat, "longitude": lon}
    return _netcdf(name, values, coords, "degree_C" if name == "sst" else "%", seconds)


def _oisst(query, year):
    lat, lon = _subset(query, np.arange(-89.875, 90, 0.25), np.arange(0.125, 360, 0.25))
    days = pd.date_range(year, f"{year}-12-31")
    return _netcdf("sst", 8 + signal(days, lat, lon), {"time": days, "lat": lat, "lon": lon}, "degC")


def _buoy_listing():
    files = [f"{station}h{year}.txt.gz" for station, years in BUOY_YEARS.items() for year in years]
    return ("<html>" + "\n".join(f'<a href="{file}">{file}</a>' for file in files) + "</html>").encode()


def _buoy(station, year):
    _require(int(year) in BUOY_YEARS.get(station, []))
    header = "#YY  MM DD hh mm WDIR WSPD GST  WVHT   DPD   APD MWD   PRES  ATMP  WTMP  DEWP  VIS  TIDE\n"
    readings = f"270  5.0 99.0 99.00 99.00 99.00 999 1010.0  15.0  {station[-1]}.5 999.0 99.0 99.00"
    rows = [
        f"{hour:%Y %m %d %H} 50 {readings}\n" for hour in pd.date_range(f"{year}-06-01", periods=48, freq="h")
    ]
    return gzip.compress((header + "".join(rows)).encode())


def _lake_means(year):
    rows = [
        f"{day:%Y %j}    1.00    2.00    3.00 {day.day:7.2f}    5.00    6.00"
        for day in pd.date_range(year, f"{year}-12-31")
    ]
    header = ["Daily Lake Average Surface Water Temperature", "-" * 48, "Surf. Water Temp. (degrees C)", ""]
    return "\n".join(
        [*header, "Year Day    Sup.   Mich.   Huron    Erie    Ont.  St.Clr", "-" * 48, *rows]
    ).encode()


def point_weather(days, lat):
    """Air temperature, shortwave and wind, as (day, variable), with summer where the latitude has it."""
    season = -np.sign(lat) * np.cos(2 * np.pi * (days.day_of_year.to_numpy() - 15) / 365)
    spells = np.sin(days.to_julian_date().to_numpy() / 4.1) + np.sin(days.to_julian_date().to_numpy() / 17.3)
    return np.column_stack([8 + 14 * season + 2 * spells, 160 + 110 * season + 9 * spells, 4 + spells])


def _open_meteo(query):
    daily = "temperature_2m_mean,shortwave_radiation_sum,wind_speed_10m_max"
    wanted = {"daily": daily, "models": "era5", "timezone": "UTC", "wind_speed_unit": "ms", "format": "csv"}
    _require(wanted.items() <= query.items() and abs(float(query["longitude"])) <= 180, 400)
    days = pd.date_range(query["start_date"], query["end_date"])
    lines = [
        "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation",
        f"{query['latitude']},{query['longitude']},200.0,0,GMT,GMT\n",
        "time,temperature_2m_mean (°C),shortwave_radiation_sum (MJ/m²),wind_speed_10m_max (m/s)",
    ]
    for day, (air, light, wind) in zip(days, point_weather(days, float(query["latitude"])), strict=True):
        lines.append(f"{day:%Y-%m-%d},{air:.1f},{light * 0.0864:.2f},{wind:.2f}")
    return ("\n".join(lines) + "\n").encode()


def _nasa_power(query):
    _require(query["parameters"] == "T2M,ALLSKY_SFC_SW_DWN,WS10M" and query["time-standard"] == "UTC", 422)
    days = pd.date_range(query["start"], query["end"])
    lines = [
        "-BEGIN HEADER-\nNASA/POWER made-up values in UTC",
        f"Location: latitude  {query['latitude']}   longitude {query['longitude']}",
        "T2M  Air (C)\nALLSKY_SFC_SW_DWN  Sun (W/m^2)\nWS10M  Wind (m/s)\n-END HEADER-",
        "YEAR,MO,DY,T2M,ALLSKY_SFC_SW_DWN,WS10M",
    ]
    for day, values in zip(days, point_weather(days, float(query["latitude"])), strict=True):
        lines.append(f"{day:%Y,%m,%d}," + ",".join(f"{each:.2f}" for each in values))
    return "\r\n".join(lines).encode()


def _answer(server, address):
    url = urlsplit(address)
    _require("[" not in url.query, 400)
    query, constraint = dict(parse_qsl(url.query)), unquote(url.query)
    subset, era5 = (
        "/thredds/ncss/grid/",
        r"files/g/d633000/e5\.oper\.{0}/(\d{{6}})/e5\.oper\.{0}\.(\w+)\.ll025sc\.(\d+)_(\d+)\.nc",
    )
    routes = {
        subset + r"files/g/d09(\d)001/(\d{4})/(\w+)\.(\w+)\.(\d{6})\.grb2": (_cfsr, server, query),
        subset + era5.format("an.sfc"): (_era5_analysis, query),
        subset + r"files/g/d633000/e5.oper.invariant/197901/.*128_172_lsm.*": (_era5_mask, query),
        "/thredds/dodsC/" + era5.format("fc.sfc.meanflux") + r"\.dods": (_era5_forecasts, constraint),
        subset + r"Datasets/noaa.oisst.v2.highres/sst.day.mean.(\d{4}).nc": (_oisst, query),
        r"/erddap/griddap/(\w+)\.nc": (_erddap, server, constraint),
        r"/coastwatch/ftp/glsea/avgtemps/(\d{4})/glsea-temps\1_1024\.dat": (_lake_means,),
        "/v1/archive": (_open_meteo, query),
        "/api/temporal/daily/point": (_nasa_power, query),
        "/data/historical/stdmet/": (_buoy_listing,),
        r"/data/historical/stdmet/(\w{5})h(\d{4})\.txt\.gz": (_buoy,),
    }
    for pattern, (answer, *arguments) in routes.items():
        if found := re.fullmatch(pattern, url.path):
            return answer(*arguments, *found.groups())
    raise StatusError(404)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        with server.lock:
            server.requests.append(unquote(self.path))
            faults = next((each for text, each in server.faults.items() if text in unquote(self.path)), [])
            fault = faults.pop(0) if faults else server.trouble(unquote(self.path))
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        time.sleep(1 if fault == "slow" else server.delay)
        try:
            _require(not isinstance(fault, int), fault)
            status, body = 200, _answer(server, self.path)
        except StatusError as error:
            status = error.status
            body = f'Error {{\n    code={status};\n    message="{error}";\n}}'.encode()
        finally:
            with server.lock:
                server.busy -= 1
        body = {"html": b"<html>Checking your browser</html>", "cut": body[: 2 * len(body) // 3]}.get(
            fault, body
        )
        self.send_response(status)
        self.send_header("Content-Length", str(len(body) + 100 * (fault == "dropped")))
        if status == 429:
            self.send_header("Retry-After", server.retry_after)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ArchiveServer(ThreadingHTTPServer):
    """`faults` maps part of an address to its next replies: a status, "cut", "dropped", "html" or "slow".

    `trouble` gives the fault, if any, of each other request from its address.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.gaps, self.faults, self.lock = [], [], {}, threading.Lock()
        self.pauses = []  # between the rounds of a fetch, in seconds; tests record them and do not wait
        self.trouble = lambda address: None
        self.busy = self.most_busy = self.delay = 0
        self.newest, self.most_values, self.retry_after = "2023-12-31", 1e9, "0"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def asked(self, text):
        return [request for request in self.requests if text in request]

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # a client that has given up
            super().handle_error(request, address)
