"""What a column of a station table holds, from its heading."""

import re
import unicodedata

from climate_vit.data.conventions.naming import channel_named, describe
from climate_vit.data.conventions.spellings import Kind
from climate_vit.data.conventions.variable_keys import key_value
from climate_vit.data.readers.tables import Heading

WIND_SPEED, WIND_DIRECTION = "si10", "wind_direction"
# Our own name first, then those of CF, Météo-France, the DWD, NOAA and spreadsheets.
_SPELLINGS = {
    "station": "station_id stationid stations_id station_number station_no station_code stid stn "
    "numer_sta num_poste wmo wmo_id id site site_id icao station_name stationsname name site_name",
    "time": "valid_time datetime date_time timestamp valid obs_time observation_time "
    "validity_time mess_datum aaaammjjhh zeit uhrzeit heure tijd hora",
    "date": "datum fecha yyyymmdd aaaammjj",
    "year": "yyyy",
    "month": "",
    "day": "",
    "hour": "hh hr hrs hours hhmm hrmn uur stunde",
    "minute": "minutes mi mn",
    "zone": "",
    "unit": "",
    "latitude": "lat geobreite breite",
    "longitude": "lon long lng geolaenge laenge",
    "height": "altitude alt alti elevation elev station_height stationshoehe hoehe "
    "surface_altitude station_altitude station_elevation",
    "t2m": "t ta temp temperature air_temperature air_temp temperature_2m tt_tu temperatur",
    "d2m": "td dewpoint dew_point dew_point_temperature",
    "msl": "pmer sea_level_pressure pressure_msl air_pressure_at_sea_level",
    "sp": "station_pressure surface_air_pressure p0",
    WIND_SPEED: "wind_speed ff wspd windspeed",
    WIND_DIRECTION: "dd wdir wind_dir wind_from_direction",
}
_MEANINGS = {
    spelling: (meaning, rank)
    for meaning, spellings in _SPELLINGS.items()
    for rank, spelling in enumerate((meaning, *spellings.split()))
}
ROLES = frozenset(list(_SPELLINGS)[: list(_SPELLINGS).index("t2m")])

_BRACKETED = re.compile(r"(.+?)\s*(?:[(\[](.*)[)\]]|(?:\bin |, |/)\s*(.+))\s*")
_SUFFIXED = re.compile(r"(.+?)_(k|c|f|degc|degf|celsius|pa|hpa|mb|mm|m|ft|kt|utc|deg)")
_RAIN = re.compile(
    r"(?:tp|rr?|rain(?:fall)?|prcp|precip|(?:total_)?precipitation(?:_amount)?)_?(\d+)(?:hr?)?"
)
# Columns that may change the meaning of others.
_QUALIFIERS = {
    "zone": re.compile(
        r"(.*_)?(tz\w*|time_?zone\w*|(utc|gmt|time)_?(off|diff)\w*|dst|lst|am_?pm)|zone|offset"
        r"|zeitzone|fuseau\w*|local_?(time|date|hour)\w*|(time|date|hour|heure)\w*_(local|zone)\w*"
    ),
    "unit": re.compile(r"(.*_)?(units?|uom|unite|einheit|scale|scale_factor|multiplier)"),
}
_UNKNOWN = 1000


def read_heading(text: str, rename: dict[str, str]) -> Heading:
    """`rename` is `data.rename`. A unit stands in brackets, or at the name's end: `t2m_degC`."""
    text = text.strip().lstrip("#").strip()
    bracketed = _BRACKETED.fullmatch(text)
    stem, unit = (bracketed[1], bracketed[2] or bracketed[3] or "") if bracketed else (text, "")
    if renamed := key_value("rename", rename, stem, fold=_folded):
        return Heading(text, _meaning(_folded(renamed))[0], unit, -1)
    name = _folded(stem)
    meaning, rank = _meaning(name)
    suffixed = _SUFFIXED.fullmatch(name)
    if rank == _UNKNOWN and suffixed and _meaning(suffixed[1])[1] != _UNKNOWN:
        (meaning, rank), unit = _meaning(suffixed[1]), unit or suffixed[2]
    elif rank == _UNKNOWN:
        meaning = next((role for role, form in _QUALIFIERS.items() if form.fullmatch(name)), name)
    return Heading(text, meaning, unit, -1 if unit.lower() == "utc" else rank)


def _folded(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9.]+", "_", plain.lower()).strip("_.")


def _meaning(name: str) -> tuple[str, int]:
    if name in _MEANINGS:
        return _MEANINGS[name]
    if rain := _RAIN.fullmatch(name):
        hours = int(rain[1])
        return "tp" if hours == 1 else f"tp{hours}h", 0 if name.startswith("tp") else 1
    channel = channel_named(name)
    known = describe(channel.variable)
    if known is None or (known.kind is Kind.UPPER and channel.level is None):
        return name, _UNKNOWN
    return channel.name, 0 if channel.name == name else 1
