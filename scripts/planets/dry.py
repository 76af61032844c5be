"""A dry, flat planet under Held-Suarez forcing, written as packed NetCDF."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import netCDF4
import numpy as np
from dinosaur import (
    coordinate_systems,
    held_suarez,
    primitive_equations,
    primitive_equations_states,
    scales,
    sigma_coordinates,
    spherical_harmonic,
    time_integration,
    units,
    xarray_utils,
)

from planets import HOURS_PER_OUTPUT, OUTPUTS_PER_DAY

SI = scales.units

# Name, units and packing step. The steps are far below a 6 h forecast error, and keep files small.
VARIABLES = {
    "msl": ("Mean sea level pressure", "Pa", 2.0),
    "z": ("Geopotential", "m**2 s**-2", 2.0),
    "t": ("Temperature", "K", 0.01),
    "u": ("U component of wind", "m s**-1", 0.01),
    "v": ("V component of wind", "m s**-1", 0.01),
}

Channel = tuple[str, int | None]


class Planet:
    """The dynamical core, its forcing, and the diagnosis of its state in SI units."""

    def __init__(self, resolution: int, layers: int, seed: int) -> None:
        self.source = f"dinosaur dynamical core, T{resolution}, {layers} layers"
        # Quadratic truncation: 3 T + 1 points round a latitude circle, which has 4 n of them.
        nodes = -(-(3 * resolution + 1) // 4)
        self.grid = spherical_harmonic.Grid.construct(resolution, gaussian_nodes=nodes)
        self.sigma = sigma_coordinates.SigmaCoordinates.equidistant(layers)
        self.physics = units.SimUnits.from_si()
        coordinates = coordinate_systems.CoordinateSystem(self.grid, self.sigma)
        draw, features = primitive_equations_states.isothermal_rest_atmosphere(
            coordinates, self.physics, p1=5e3 * SI.pascal
        )
        self.reference = features[xarray_utils.REF_TEMP_KEY]
        self.ground = features[xarray_utils.OROGRAPHY]
        self.state = draw(jax.random.PRNGKey(seed))
        # 30 minutes is stable at T21; the step shrinks with the grid and divides the output step.
        steps = -(-12 * resolution // 21)
        self.advance = self._integrator(coordinates, 60 * HOURS_PER_OUTPUT / steps)

    def _integrator(self, coordinates: Any, minutes: float) -> Callable[[Any], Any]:
        dynamics = primitive_equations.PrimitiveEquationsSigma(
            self.reference, self.grid.to_modal(self.ground), coordinates, self.physics
        )
        forcing = held_suarez.HeldSuarezForcingSigma(coordinates, self.physics, self.reference)
        dt = self.physics.nondimensionalize(minutes * SI.minute)
        step = time_integration.imex_rk_sil3(
            time_integration.compose_equations([dynamics, forcing]), dt
        )
        damping = time_integration.exponential_step_filter(
            self.grid, dt, tau=self.physics.nondimensionalize(4 * SI.hour), order=4
        )
        step = time_integration.step_with_filters(step, [damping])
        return jax.jit(time_integration.repeated(step, round(60 * HOURS_PER_OUTPUT / minutes)))

    def run(self, outputs: int) -> Iterator[int]:
        for index in range(outputs):
            self.state = self.advance(self.state)
            yield index

    def fields(self) -> dict[str, np.ndarray]:
        """Each variable as (layer, longitude, latitude); pressure has one layer."""
        state, physics = self.state, self.physics
        temperature = self.reference[:, None, None] + self.grid.to_nodal(
            state.temperature_variation
        )
        geopotential = primitive_equations.get_geopotential_on_sigma(
            temperature,
            nodal_orography=self.ground,
            sigma=self.sigma,
            gravity_acceleration=physics.g,
            ideal_gas_constant=physics.R,
        )
        u, v = spherical_harmonic.vor_div_to_uv_nodal(self.grid, state.vorticity, state.divergence)
        pressure = np.exp(self.grid.to_nodal(state.log_surface_pressure))
        speed = SI.meter / SI.second
        scaled = {
            "msl": (pressure, SI.pascal),
            "z": (geopotential, speed**2),
            "t": (temperature, SI.degK),
            "u": (u, speed),
            "v": (v, speed),
        }
        return {
            name: physics.dimensionalize(np.asarray(values), unit).magnitude
            for name, (values, unit) in scaled.items()
        }


def on_level(layers: np.ndarray, sigma: np.ndarray, surface: np.ndarray, hpa: int) -> np.ndarray:
    """Interpolate linearly in log pressure, extrapolating beyond the outer layers."""
    wanted, have = np.log(100 * hpa / surface), np.log(sigma)
    above = np.clip(np.searchsorted(have, wanted) - 1, 0, len(have) - 2)
    share = (wanted - have[above]) / (have[above + 1] - have[above])
    upper, lower = (np.take_along_axis(layers, above + shift, 0) for shift in (0, 1))
    return (upper + share * (lower - upper))[0]


def maps(planet: Planet, channels: list[Channel]) -> Iterator[np.ndarray]:
    """The planet's present state, one (latitude, longitude) map per channel."""
    fields = planet.fields()
    for name, level in channels:
        if level is None:
            yield fields[name][0].T
        else:
            yield on_level(fields[name], planet.sigma.centers, fields["msl"], level).T


def define(
    file: netCDF4.Dataset, planet: Planet, channels: list[Channel], outputs: int
) -> list[Any]:
    axes = {
        "time": (np.arange(outputs) * HOURS_PER_OUTPUT, "hours since 2001-01-01"),
        "latitude": (np.rad2deg(planet.grid.latitudes), "degrees_north"),
        "longitude": (np.rad2deg(planet.grid.longitudes), "degrees_east"),
    }
    for name, (values, unit) in axes.items():
        file.createDimension(name, len(values))
        axis = file.createVariable(name, "f8", (name,))
        axis.setncatts({"units": unit, "standard_name": name})
        axis[:] = values
    variables = []
    for (name, level), first in zip(channels, maps(planet, channels), strict=True):
        title, unit, precision = VARIABLES[name]
        variable = file.createVariable(
            f"{name}{level or ''}",
            "i2",
            tuple(axes),
            compression="zlib",
            complevel=9,
            chunksizes=(min(outputs, 40), *first.shape),
        )
        variable.setncatts(
            {
                "long_name": f"{title} at {level} hPa" if level else title,
                "units": unit,
                "scale_factor": precision,
                "add_offset": float(np.round(first.mean())),
            }
        )
        variables.append(variable)
    return variables


def simulate(out: Path, days: int, spin_up: int, levels: list[int] | None, planet: Planet) -> None:
    channels: list[Channel] = [("msl", None), ("z", 500), ("t", 850)]
    if levels:
        channels[1:] = [(name, level) for name in "ztuv" for level in levels]
    for _ in planet.run(spin_up * OUTPUTS_PER_DAY):
        pass

    outputs = days * OUTPUTS_PER_DAY
    with netCDF4.Dataset(out, "w") as file:
        file.Conventions = "CF-1.8"
        file.title = "Simulated atmosphere (Held-Suarez forcing); the dates are arbitrary"
        file.source = planet.source
        file.simulated = "true"
        variables = define(file, planet, channels, outputs)
        for index in planet.run(outputs):
            for variable, values in zip(variables, maps(planet, channels), strict=True):
                if not np.abs(values - variable.add_offset).max() < 32767 * variable.scale_factor:
                    raise SystemExit(f"The run became unstable at output {index}.")
                variable[index] = values
