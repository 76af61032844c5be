"""One smooth atmosphere, and the files that regional models would write of it.

Places come from PROJ strings and wind directions from steps along the grid, so that nothing here
shares code with the readers.
"""

import numpy as np
import pandas as pd
import pyproj
import xarray as xr

TIMES = pd.date_range("2020-01-01", periods=3, freq="6h")
ROTATED = "+proj=ob_tran +o_proj=longlat +to_meter=0.0174532925199433"


def temperature(latitude, longitude):
    north, east = np.deg2rad(latitude), np.deg2rad(longitude)
    return 260 + 30 * np.cos(north) * np.sin(east + 0.5) + 20 * np.cos(2 * north)


def wind(latitude, longitude):
    """The true eastward and northward wind of a rotation about a tilted axis."""
    north, east = np.deg2rad(latitude), np.deg2rad(longitude)
    return 10 * np.cos(north) + 8 * np.sin(north) * np.cos(east), -8 * np.sin(east)


class Domain:
    """Cells about a (latitude, longitude), on the plane of a PROJ string."""

    def __init__(self, text, centre, step, shape=(20, 24), earth="+R=6371229"):
        self.text, self.step = f"{text} {earth}", step
        crs = pyproj.CRS(self.text)
        self._proj = pyproj.Transformer.from_crs(crs.source_crs, crs, always_xy=True).transform
        middle = self._proj(*centre[::-1])[::-1]
        self.y, self.x = (
            at + step * (np.arange(size) - (size - 1) / 2)
            for at, size in zip(middle, shape, strict=True)
        )
        self.latitude, self.longitude = self.places()
        self.t2m = temperature(self.latitude, self.longitude)
        self.u, self.v = wind(self.latitude, self.longitude)
        ahead = self.places(right=1e-3)
        bearing = pyproj.Geod(a=1, f=0).inv(self.longitude, self.latitude, *ahead[::-1])[0]
        east, north = np.sin(np.deg2rad(bearing)), np.cos(np.deg2rad(bearing))
        self.x_wind, self.y_wind = self.u * east + self.v * north, self.v * east - self.u * north

    def places(self, up=0.0, right=0.0):
        """The places of the cells, moved by fractions of a cell."""
        points = np.meshgrid(self.x + right * self.step, self.y + up * self.step)
        return self._proj(*points, direction="INVERSE")[::-1]


def lambert(centre=(50, 10), step=60e3, **options):
    return Domain("+proj=lcc +lat_1=30 +lat_2=60 +lat_0=40 +lon_0=-20", centre, step, **options)


def stereographic(centre=(50, 10), step=60e3, sign=1, **options):
    text = f"+proj=stere +lat_0={90 * sign} +lat_ts={60 * sign} +lon_0=-45"
    return Domain(text, centre, step, **options)


def mercator(centre=(50, 10), step=90e3, **options):
    return Domain("+proj=merc +lat_ts=20 +lon_0=0", centre, step, **options)


def rotated(centre=(50, 10), step=0.55, **options):
    return Domain(f"{ROTATED} +o_lat_p=39.25 +o_lon_p=0 +lon_0=18", centre, step, **options)


SPHERE = {"earth_radius": 6371229.0}
MAPPINGS = {
    lambert: {
        "grid_mapping_name": "lambert_conformal_conic",
        "standard_parallel": np.array([30.0, 60.0]),
        "latitude_of_projection_origin": 40.0,
        "longitude_of_central_meridian": 340.0,
    },
    stereographic: {
        "grid_mapping_name": "polar_stereographic",
        "standard_parallel": 60.0,
        "latitude_of_projection_origin": 90.0,
        "straight_vertical_longitude_from_pole": -45.0,
    },
    mercator: {
        "grid_mapping_name": "mercator",
        "standard_parallel": 20.0,
        "longitude_of_projection_origin": 0.0,
    },
    rotated: {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 39.25,
        "grid_north_pole_longitude": -162.0,
    },
}


def cf_dataset(domain, mapping, times=TIMES):
    """With the names that MET Norway gives, and winds along the grid."""
    is_rotated = "ob_tran" in domain.text
    names = (
        ("grid_latitude", "grid_longitude")
        if is_rotated
        else ("projection_y_coordinate", "projection_x_coordinate")
    )
    units = "degrees" if is_rotated else "m"

    def field(values, **attrs):
        repeated = np.repeat(values[None], len(times), 0).astype("f4")
        return ("time", "y", "x"), repeated, {"grid_mapping": "projection", **attrs}

    variables = {
        "air_temperature_2m": field(domain.t2m, units="K"),
        "x_wind_10m": field(domain.x_wind, units="m/s", standard_name="x_wind"),
        "y_wind_10m": field(domain.y_wind, units="m/s", standard_name="y_wind"),
        "projection": ((), np.int32(0), mapping),
    }
    coordinates = {
        "time": times,
        "y": ("y", domain.y, {"standard_name": names[0], "units": units}),
        "x": ("x", domain.x, {"standard_name": names[1], "units": units}),
        "lat": (("y", "x"), domain.latitude, {"units": "degrees_north"}),
        "lon": (("y", "x"), domain.longitude, {"units": "degrees_east"}),
    }
    return xr.Dataset(variables, coordinates)


def wrf_dataset(domain, times=TIMES, **attrs):
    """As WRF 4 writes it: places at every time, times as text, and rain in buckets of 10 mm."""
    count, (rows, columns) = len(times), domain.t2m.shape

    def field(values, description, units, dims=("south_north", "west_east")):
        values = np.broadcast_to(values, (count, *np.shape(values)[-len(dims) :])).astype("f4")
        return ("Time", *dims), values, {"description": description, "units": units}

    hours = ((times - TIMES[0]) / pd.Timedelta("1h")).to_numpy()[:, None, None]
    buckets, rest = np.divmod(hours * np.ones((rows, columns)), 10)  # 1 mm an hour
    faces = np.broadcast_to(np.arange(columns + 1.0), (rows, columns + 1))
    levels = ("bottom_top", "south_north", "west_east")
    variables = {
        "Times": ("Time", times.strftime("%Y-%m-%d_%H:%M:%S").to_numpy().astype("S19")),
        "XLAT": field(domain.latitude, "LATITUDE, SOUTH IS NEGATIVE", "degree_north"),
        "XLONG": field(domain.longitude, "LONGITUDE, WEST IS NEGATIVE", "degree_east"),
        "T2": field(domain.t2m, "TEMP at 2 M", "K"),
        "Q2": field(np.full((rows, columns), 0.02), "QV at 2 M", "kg kg-1"),
        "U10": field(domain.x_wind, "U at 10 M", "m s-1"),
        "V10": field(domain.y_wind, "V at 10 M", "m s-1"),
        "HGT": field(np.full((rows, columns), 100), "Terrain Height", "m"),
        "RAINNC": field(rest, "ACCUMULATED TOTAL GRID SCALE PRECIPITATION", "mm"),
        "I_RAINNC": field(buckets, "BUCKET FOR RAINNC", ""),
        "RAINC": field(hours / 2 + 0 * rest, "ACCUMULATED TOTAL CUMULUS PRECIPITATION", "mm"),
        "I_RAINC": field(0 * rest, "BUCKET FOR RAINC", ""),
        "UAH": field(faces, "wind at fire_wind_height", "m/s", ("south_north", "west_east_stag")),
        "T": field(np.ones((3, rows, columns)), "perturbation potential temperature", "K", levels),
    }
    start = f"{TIMES[0]:%Y-%m-%d_%H:%M:%S}"
    numbers = {"DX": domain.step, "DY": domain.step, "BUCKET_MM": 10, "POLE_LAT": 90, **attrs}
    attrs = {name: np.float32(value) for name, value in numbers.items()}
    attrs |= {"MAP_PROJ": np.int32(numbers["MAP_PROJ"]), "SIMULATION_START_DATE": start}
    return xr.Dataset(variables, attrs=attrs).set_coords(["XLAT", "XLONG"])


def write_grib(codes, file, domain, keys, edition=2, mode=64, time=TIMES[0], is_along_grid=True):
    """t2m, u10 and v10 in a scanning mode, after the `keys` of the grid's projection."""
    order = np.s_[:: 1 if mode & 64 else -1, :: -1 if mode & 128 else 1]
    is_rotated = keys["gridType"] == "rotated_ll"
    mesh = np.meshgrid(domain.y, domain.x, indexing="ij")
    latitude, longitude = mesh if is_rotated else (domain.latitude, domain.longitude)
    geometry = {"Ni": len(domain.x), "Nj": len(domain.y), "scanningMode": mode}
    has_last = is_rotated or keys["gridType"] == "mercator"
    for which, index in [("First", 0), ("Last", -1)][: 1 + has_last]:
        geometry[f"latitudeOf{which}GridPointInDegrees"] = latitude[order][index, index]
        geometry[f"longitudeOf{which}GridPointInDegrees"] = longitude[order][index, index] % 360
    lengths = ["DiInMetres", "DjInMetres"] if has_last else ["DxInMetres", "DyInMetres"]
    if is_rotated:
        lengths = ["iDirectionIncrementInDegrees", "jDirectionIncrementInDegrees"]
    geometry |= dict.fromkeys(lengths, domain.step)
    u, v = (domain.x_wind, domain.y_wind) if is_along_grid else (domain.u, domain.v)
    for parameter, values in ((167, domain.t2m), (165, u), (166, v)):
        message = codes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
        product = {
            "paramId": parameter,
            "dataDate": int(f"{time:%Y%m%d}"),
            "dataTime": 100 * time.hour,
        }
        has_lengths = 128 if edition == 1 else 32 + 16
        flags = {"resolutionAndComponentFlags": has_lengths + 8 * is_along_grid, "bitsPerValue": 20}
        for key, value in (keys | geometry | product | flags).items():
            codes.codes_set(message, key, value)
        codes.codes_set_values(message, (values[order].T if mode & 32 else values[order]).ravel())
        codes.codes_write(message, file)
        codes.codes_release(message)


def assert_holds(fields, domain, degrees=1e-4):
    """The fields that were read lie on the domain's cells, and have its values and true winds."""
    latitude, longitude = (each.values for each in xr.broadcast(fields.latitude, fields.longitude))
    np.testing.assert_allclose(latitude, domain.latitude, atol=degrees)
    eastwards = (longitude - domain.longitude + 180) % 360 - 180
    np.testing.assert_allclose(eastwards * np.cos(np.deg2rad(latitude)), 0, atol=degrees)
    for name, expected in (("t2m", domain.t2m), ("u10", domain.u), ("v10", domain.v)):
        np.testing.assert_allclose(fields[name][-1], expected, atol=0.01, err_msg=name)
