"""How producers spell variables, axes and units: the one table. Case does not matter."""

import re
from dataclasses import dataclass
from enum import Enum

from climate_vit.times import HOUR

GRAVITY = 9.80665


class Kind(Enum):
    UPPER = "on pressure levels"
    SURFACE = "at one height"
    STATIC = "constant in time"


@dataclass(frozen=True)
class Variable:
    """A variable under its ECMWF short name, in ERA5's units.

    possible: the values that any atmosphere on Earth stays within, with room to spare
    bridge: other units that a constant turns into ours, and that constant
    accumulation: seconds that ERA5 sums it over
    """

    name: str
    title: str
    units: str
    kind: Kind
    possible: tuple[float, float]
    aliases: str
    standard_name: str = ""
    bridge: tuple[str, float] | None = None
    accumulation: int | None = None

    @property
    def may_vanish(self) -> bool:
        """Whether a map of zeros is weather, as for rain, cloud or ice."""
        low, high = self.possible
        return self.kind is not Kind.UPPER and -high / 10 <= low <= 0


_UP, _SFC, _FIX = Kind.UPPER, Kind.SURFACE, Kind.STATIC
_HEIGHT, _WATER = ("m", GRAVITY), ("kg m-2", 1e-3)
_WIND, _SHARE = (-300.0, 300.0), (-0.05, 1.05)

# Aliases come from WeatherBench and ARCO-ERA5, NCEP, CMIP6, MERRA-2, JRA and GRIB short names.
# fmt: off
VARIABLES = {variable.name: variable for variable in (
    Variable("z", "Geopotential", "m**2 s**-2", _UP, (-2e4, 1e6),
             "geopotential geopotential_height gh hgt zg h", "geopotential", _HEIGHT),
    Variable("t", "Temperature", "K", _UP, (100, 400),
             "temperature air_temperature air ta tmp", "air_temperature"),
    Variable("u", "U component of wind", "m s**-1", _UP, _WIND,
             "u_component_of_wind eastward_wind uwnd ua ugrd", "eastward_wind"),
    Variable("v", "V component of wind", "m s**-1", _UP, _WIND,
             "v_component_of_wind northward_wind vwnd va vgrd", "northward_wind"),
    Variable("w", "Vertical velocity", "Pa s**-1", _UP, (-500, 500),
             "vertical_velocity omega wap vvel", "lagrangian_tendency_of_air_pressure"),
    Variable("q", "Specific humidity", "kg kg**-1", _UP, (-0.01, 0.1),
             "specific_humidity shum hus qv spfh", "specific_humidity"),
    Variable("r", "Relative humidity", "%", _UP, (-100, 300),
             "relative_humidity rhum hur rh", "relative_humidity"),
    Variable("vo", "Relative vorticity", "s**-1", _UP, (-0.1, 0.1),
             "vorticity relv", "atmosphere_relative_vorticity"),
    Variable("d", "Divergence", "s**-1", _UP, (-0.1, 0.1), "divergence reld", "divergence_of_wind"),
    Variable("pv", "Potential vorticity", "K m**2 kg**-1 s**-1", _UP, (-10, 10),
             "potential_vorticity epv"),
    Variable("msl", "Mean sea level pressure", "Pa", _SFC, (7e4, 1.25e5),
             "mean_sea_level_pressure air_pressure_at_mean_sea_level slp mslp psl prmsl prmsl_msl",
             "air_pressure_at_mean_sea_level"),
    Variable("sp", "Surface pressure", "Pa", _SFC, (2.5e4, 1.25e5),
             "surface_pressure ps pres_sfc", "surface_air_pressure"),
    Variable("t2m", "2 m temperature", "K", _SFC, (150, 360),
             "2m_temperature 2t t2 tas tmp_htgl tmp2m", "air_temperature"),
    Variable("d2m", "2 m dewpoint", "K", _SFC, (130, 360),
             "2m_dewpoint_temperature 2d tdps t2mdew", "dew_point_temperature"),
    Variable("sh2", "2 m specific humidity", "kg kg**-1", _SFC, (-0.01, 0.1),
             "2sh huss qv2m spfh_htgl", "specific_humidity"),
    Variable("u10", "10 m U wind", "m s**-1", _SFC, _WIND,
             "10m_u_component_of_wind 10u uas u10m ugrd_htgl", "eastward_wind"),
    Variable("v10", "10 m V wind", "m s**-1", _SFC, _WIND,
             "10m_v_component_of_wind 10v vas v10m vgrd_htgl", "northward_wind"),
    Variable("u100", "100 m U wind", "m s**-1", _SFC, _WIND,
             "100m_u_component_of_wind 100u u100m ua100m", "eastward_wind"),
    Variable("v100", "100 m V wind", "m s**-1", _SFC, _WIND,
             "100m_v_component_of_wind 100v v100m va100m", "northward_wind"),
    Variable("si10", "10 m wind speed", "m s**-1", _SFC, (-1, 300),
             "10m_wind_speed 10si sfcwind", "wind_speed"),
    Variable("sst", "Sea surface temperature", "K", _SFC, (200, 340),
             "sea_surface_temperature tos", "sea_surface_temperature"),
    Variable("skt", "Skin temperature", "K", _SFC, (140, 400),
             "skin_temperature ts", "surface_temperature"),
    Variable("tcc", "Total cloud cover", "1", _SFC, _SHARE,
             "total_cloud_cover clt tcdc cldtot", "cloud_area_fraction"),
    Variable("siconc", "Sea ice cover", "1", _SFC, _SHARE,
             "sea_ice_cover ci icec siconca", "sea_ice_area_fraction"),
    Variable("tcwv", "Total column water vapour", "kg m**-2", _SFC, (-10, 200),
             "total_column_water_vapour prw tqv pr_wtr", "atmosphere_mass_content_of_water_vapor"),
    Variable("tp", "Total precipitation", "m", _SFC, (-0.01, 10), "total_precipitation",
             "lwe_thickness_of_precipitation_amount", _WATER, HOUR),
    Variable("tprate", "Precipitation rate", "kg m**-2 s**-1", _SFC, (-0.001, 1),
             "pr prate prectot mtpr avg_tprate mean_total_precipitation_rate",
             "precipitation_flux", ("m s-1", 1000)),
    Variable("tisr", "Solar radiation at the top", "J m**-2", _SFC, (-1e4, 2e9),
             "toa_incident_solar_radiation", accumulation=HOUR),
    Variable("ssrd", "Solar radiation at the ground", "J m**-2", _SFC, (-1e4, 2e9),
             "surface_solar_radiation_downwards", accumulation=HOUR),
    Variable("lsm", "Land-sea mask", "1", _FIX, _SHARE,
             "land_sea_mask sftlf land frland", "land_area_fraction"),
    Variable("z_surface", "Geopotential of the ground", "m**2 s**-2", _FIX, (-2e4, 1e5),
             "geopotential_at_surface orography orog phis gp_sfc", "surface_geopotential", _HEIGHT),
    Variable("slt", "Soil type", "1", _FIX, (-1, 100), "soil_type"),
)}
# fmt: on

# The least value that a bounded quantity can take and, if it has one, the greatest. Relative
# humidity has none: air over ice can be supersaturated.
LIMITS = {
    **dict.fromkeys(("q", "r", "sh2", "tcwv", "si10", "tp", "tprate", "tisr", "ssrd"), (0.0,)),
    **dict.fromkeys(("tcc", "siconc"), (0.0, 1.0)),
}
SKEWED = frozenset({"tp", "tprate"})

# Further accumulations of ECMWF, NCEP and ARCO-ERA5, which keep the names in their files.
# fmt: off
UNSIGNED_ACCUMULATIONS = frozenset({
    "cp", "lsp", "sf", "csf", "lsf", "strd", "fdir", "cdir", "ssrdc", "strdc", "uvb", "sund",
    "apcp", "acpcp", "ncpcp", "convective_precipitation", "large_scale_precipitation", "snowfall",
    "convective_snowfall", "large_scale_snowfall", "surface_thermal_radiation_downwards",
})
SIGNED_ACCUMULATIONS = frozenset({
    "e", "pev", "es", "ro", "sro", "ssro", "smlt", "ssr", "str", "tsr", "ttr", "ssrc", "strc",
    "tsrc", "ttrc", "sshf", "slhf", "ewss", "nsss", "watr", "evaporation", "potential_evaporation",
    "runoff", "surface_runoff", "sub_surface_runoff", "snowmelt", "surface_net_solar_radiation",
    "surface_net_thermal_radiation", "top_net_solar_radiation", "top_net_thermal_radiation",
    "surface_sensible_heat_flux", "surface_latent_heat_flux",
})
# fmt: on

_BY_ALIAS = {
    alias: variable
    for variable in VARIABLES.values()
    for alias in (variable.name, *variable.aliases.split())
}

# Units where a file gives none, if they are not ERA5's.
UNSTATED_UNITS = {
    "relative_humidity": "1",
    **dict.fromkeys(("orography", "orog", "geopotential_height", "gh", "hgt", "zg", "h"), "m"),
}

# Spellings that a units library would refuse or, like `mb` for the millibarn, misread.
UNIT_SPELLINGS = {
    **dict.fromkeys(("mb", "millibars", "mbar", "hpa", "hectopascals", "hectopascal"), "hPa"),
    **dict.fromkeys(("pascals", "pascal", "pa"), "Pa"),
    **dict.fromkeys(("degk", "deg k", "degrees k", "kelvin", "k"), "K"),
    **dict.fromkeys(("degc", "deg c", "°c", "celsius", "degrees c", "degrees_c"), "degC"),
    **dict.fromkeys(("(0 - 1)", "0-1", "~", "-", "fraction", "proportion", "none"), "1"),
    **dict.fromkeys(("m of water equivalent", "gpm", "meters", "metres"), "m"),
    "pascal/s": "Pa s-1",
    "grams/kg": "g kg-1",
}

# The variable that one on pressure levels becomes at a height in metres.
AT_HEIGHT = {
    ("t", 2): "t2m",
    ("q", 2): "sh2",
    ("u", 10): "u10",
    ("v", 10): "v10",
    ("u", 100): "u100",
    ("v", 100): "v100",
}

# The names of regional models. A stored model may know such a variable under this name.
REGIONAL_NAMES = {
    # MET Norway's AROME and MEPS
    **{"air_temperature_2m": "t2m", "specific_humidity_2m": "sh2", "wind_speed_10m": "si10"},
    **{"x_wind_10m": "u10", "y_wind_10m": "v10", "x_wind_100m": "u100", "y_wind_100m": "v100"},
    **{"air_pressure_at_sea_level": "msl", "surface_air_pressure": "sp"},
    **{"cloud_area_fraction": "tcc", "precipitation_amount_acc": "tp"},
    **{"land_area_fraction": "lsm", "surface_geopotential": "z_surface"},
    **{"air_temperature_pl": "t", "geopotential_pl": "z", "x_wind_pl": "u", "y_wind_pl": "v"},
    **{"specific_humidity_pl": "q", "relative_humidity_pl": "r", "omega_pl": "w"},
    **{"x_wind": "u", "y_wind": "v"},
    "mslma": "msl",  # HRRR
    # COSMO and ICON
    **{"T_2M": "t2m", "TD_2M": "d2m", "QV_2M": "sh2", "U_10M": "u10", "V_10M": "v10"},
    **{"PMSL": "msl", "CLCT": "tcc"},
}
# Accumulations that run from a forecast's start, whose files do not say so.
TOTALS_SINCE_START = frozenset({"precipitation_amount_acc"})

# Each eastward wind with its northward one.
WIND_PAIRS = {"u": "v", "u10": "v10", "u100": "v100"}
# What a vector is relative to, by its standard name or else its name. CORDEX asks for true winds.
WIND_FRAMES = {
    "grid": r"(^|_)([xy]|grid_eastward|grid_northward)_",
    "earth": r"eastward|northward|^[uv]a(s|\d+m?)?$",
}

# Variables that repeat the grid and are no fields.
GRID_VARIABLES = frozenset({"lat2d", "lon2d", "area", "cell_area", "areacella", "gw"})


@dataclass(frozen=True)
class AxisSpelling:
    """Patterns for an axis's names and units, and its standard name. Names are tried last."""

    names: str
    standard_name: str | None = None
    units: str | None = None


AXES = {
    "latitude": AxisSpelling(r"lat(itude)?s?|.*\blat\b.*", "latitude", r"degrees?_?n(orth)?"),
    "longitude": AxisSpelling(r"lon(gitude)?s?|.*\blon\b.*", "longitude", r"degrees?_?e(ast)?"),
    "level": AxisSpelling(
        r"p?lev(el)?s?|pressure( level)?|isobaric(inhpa)?\d*|lv isbl\d*",
        "air_pressure",
        r"h?pa|mb|mbar|millibars?|(hecto)?pascals?",
    ),
    "height": AxisSpelling(r"heightaboveground|height|lv htgl\d*", "height", r"m|met(er|re)s?"),
    "lead": AxisSpelling(
        r"prediction timedelta|step|lead( ?time)?|forecast (period|hour|time\d*)", "forecast_period"
    ),
    "member": AxisSpelling(r"number|member|realization|ens(emble)?( member)?", "realization"),
    "version": AxisSpelling("expver"),
    "hour": AxisSpelling("hour"),
    "dayofyear": AxisSpelling("dayofyear"),
}


@dataclass(frozen=True)
class PlaneAxisSpelling:
    """An axis of a projection or a rotated grid. `names` count only beside a mapping or places."""

    standard_names: tuple[str, ...]
    rotated_name: str
    names: str


PLANE_AXES = {
    "y": PlaneAxisSpelling(("projection_y_coordinate", "grid_latitude"), "rlat", "yc?|iy|northing"),
    "x": PlaneAxisSpelling(("projection_x_coordinate", "grid_longitude"), "rlon", "xc?|jx|easting"),
}
VALID_TIME_NAMES = frozenset({"valid_time", "valtime"})
START_TIME_NAMES = frozenset({"forecast_reference_time", "reftime", "init_time", "initial_time"})

# Where a GRIB variable lies on several kinds of single level, the first of these has its name.
USUAL_LEVEL_TYPES = (
    *("meanSea", "surface", "heightAboveGround", "entireAtmosphere", "atmosphere"),
    *("atmosphereSingleLayer", "nominalTop"),
)
# Keys of a variable's encoding, for what its GRIB messages say: see `readers/grib.py`.
PACKING, STATED_PERIODS = "climate_vit_packing", "climate_vit_periods"
HAS_MESSAGE = "climate_vit_has_message"
# Those for a variable of WRF: the periods that it has been summed over, and how it was derived.
PERIODS_OF_THE_RUN, DERIVATION = "climate_vit_periods_of_the_run", "climate_vit_derivation"
# An attribute of a dataset: the reduced Gaussian grid that it is regridded from.
REDUCED_GRID = "climate_vit_reduced_grid"

# ecCodes' step types for a month's mean of daily means. ECMWF gives accumulations in them per day.
MONTHLY_MEAN_STEP_TYPES = frozenset({"avgad", "avgid"})
# Those for a month's mean at one hour of the day, or of all its analyses.
SYNOPTIC_MEAN_STEP_TYPES = frozenset({"avgas", "avgua", "avgia", "avgfc"})

# ECMWF's parameter numbers. Those below 256 are the codes of its GRIB 1 table 128.
# fmt: off
ECMWF_PARAMETERS = {
    31: "siconc", 34: "sst", 43: "slt", 60: "pv", 129: "z", 130: "t", 131: "u", 132: "v", 133: "q",
    134: "sp", 135: "w", 137: "tcwv", 138: "vo", 151: "msl", 155: "d", 156: "gh", 157: "r",
    164: "tcc", 165: "u10", 166: "v10", 167: "t2m", 168: "d2m", 169: "ssrd", 172: "lsm",
    207: "si10", 212: "tisr", 228: "tp", 235: "skt", 228246: "u100", 228247: "v100",
}
# fmt: on

# ARCO-ERA5 allocates its time axis in advance; these attributes bound the real data.
VALID_RANGE_ATTRIBUTES = ("valid_time_start", "valid_time_stop")
# What changes in a store that only grows.
GROWING_ATTRIBUTES = (*VALID_RANGE_ATTRIBUTES, "valid_time_stop_era5t", "last_updated", "history")

_GOOGLE = "https://storage.googleapis.com"
_WEATHERBENCH = f"{_GOOGLE}/weatherbench2/datasets"
_ERA5 = f"{_WEATHERBENCH}/era5/1959-2023_01_10-"
_CLIMATOLOGY = f"{_WEATHERBENCH}/era5-hourly-climatology/1990-2019_6h_"
_GRIDS = {
    "64x32": "64x32_equiangular_conservative",
    "240x121": "240x121_equiangular_with_poles_conservative",
    "1440x721": "1440x721",
}
STORES = {
    "wb2:era5-64x32": f"{_ERA5}6h-{_GRIDS['64x32']}.zarr",
    "wb2:era5-240x121": f"{_ERA5}6h-{_GRIDS['240x121']}.zarr",
    "wb2:era5-1440x721": f"{_ERA5}wb13-6h-1440x721_with_derived_variables.zarr",
    **{f"wb2:climatology-{size}": f"{_CLIMATOLOGY}{grid}.zarr" for size, grid in _GRIDS.items()},
    **{
        f"wb2:hres-{size}": f"{_WEATHERBENCH}/hres/2016-2022-0012-{grid}.zarr"
        for size, grid in _GRIDS.items()
    },
    "arco:era5": f"{_GOOGLE}/gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3",
}
STORE_PREFIXES = ("wb2:", "arco:")

# NCL's converter, which JRA files come from, writes NAME_GDS0_ISBL or NAME_P0_L100_GLL0.
_CONVERTED = re.compile(r"([a-z]+)_(?:gds\d+_([a-z]+)(?:_\d+)?|p0_l(100|101)_g[a-z]{2}\d+)")
_CONVERTED_LEVELS = {"isbl": "", "100": "", "101": "_msl"}

# NCAR's JRA-3Q files: NAME-LEVELS-KIND-GRID, with -mn for monthly means.
JRA3Q_NAME = re.compile(r"([a-z0-9]+)-([a-z]+)-(?:an|fc|cn)-(?:ll\d+|gauss)(?:-mn)?")
_JRA3Q_SINGLE_LEVELS = {
    "hgt": {"tmp2m": "t2m", "spfh2m": "sh2", "ugrd10m": "u10", "vgrd10m": "v10"},
    "msl": {"prmsl": "msl"},
    "sfc": {"pres": "sp", "gp": "z_surface", "land": "lsm", "wtmp": "sst", "tprate1have": "tprate"},
    "col": {"tciwv": "tcwv"},
}


def variable_named(name: str) -> Variable | None:
    """The variable that a producer's name stands for."""
    name = name.lower()
    if converted := _CONVERTED.fullmatch(name):
        level = converted[2] or converted[3]
        name = converted[1] + _CONVERTED_LEVELS.get(level, f"_{level}")
    elif jra := JRA3Q_NAME.fullmatch(name):
        short, levels = jra.groups()
        name = short if levels == "pres" else _JRA3Q_SINGLE_LEVELS.get(levels, {}).get(short, "")
    return _BY_ALIAS.get(name)
