"""An Earth-like atmosphere: SPEEDY's moist physics on the `dinosaur` core, as `jcm` has them."""

from importlib.resources import files
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dinosaur.primitive_equations import truncated_modal_orography
from jcm.forcing import ForcingData
from jcm.model import Model
from jcm.physics.speedy.speedy_coords import get_speedy_coords
from jcm.terrain import TerrainData

from planets import HOURS_PER_OUTPUT
from planets.levels import Columns

_GRAVITY = 9.81
_REFERENCE_PRESSURE = 1e5  # Pa
_SEA_LEVEL_SHARE = 1.013  # of the reference pressure
_SCALE_GEOPOTENTIAL = 287.0 * 288  # R T, in m**2 s**-2
_METRES_PER_GRAM = 1e-6  # of water on a square metre


class Speedy:
    """T31 on 48 x 96 cells and 8 layers, over orography, land and the seasons' sea temperatures."""

    source = "jcm: SPEEDY's physics on the dinosaur dynamical core, T31, 8 layers"

    def __init__(self, start: np.datetime64, seed: int) -> None:
        coordinates, shipped = get_speedy_coords(), files("jcm.data.bc.t30.clim")
        terrain = TerrainData.from_file(shipped / "terrain.nc", coordinates)
        self.forcing = ForcingData.from_file(
            shipped / "forcing.nc", coordinates, align_mode="wrap_year"
        )
        self.model = Model(coords=coordinates, terrain=terrain, start_time=str(start))
        # The core's mountains are steeper than `terrain.phis0`, and its pressure follows them.
        modes = truncated_modal_orography(terrain.orog, coordinates, wavenumbers_to_clip=2)
        ground = _GRAVITY * coordinates.horizontal.to_nodal(modes)
        dynamics, physics = self.model.bootstrap_state(self._at_rest(ground, seed))
        state = dynamics, physics, self.model.start_time, jnp.int32(0)
        self.state, self._structure = jax.tree.flatten(state)
        self.latitude = np.rad2deg(coordinates.horizontal.latitudes)
        self.longitude = np.rad2deg(coordinates.horizontal.longitudes)
        self.sigma = np.asarray(coordinates.vertical.centers)
        self.ground, self.land = np.asarray(ground).T, np.asarray(terrain.fmask).T
        # Compiled as a whole, the many diagnostics that are not written are never averaged.
        self._compiled = jax.jit(self._advanced)

    def _at_rest(self, ground: Any, seed: int) -> Any:
        """With Earth's mass of air: `jcm` would begin with 1000 hPa on the mountains too."""
        air = self.model.dycore.to_physics_state(self.model.initial_state(random_seed=seed))
        balanced = _SEA_LEVEL_SHARE * jnp.exp(-ground / _SCALE_GEOPOTENTIAL)
        pressure = air.normalized_surface_pressure * balanced
        return self.model.initial_state(air.copy(normalized_surface_pressure=pressure))

    def _advanced(self, state: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        dynamics, physics, time, step = jax.tree.unflatten(self._structure, state)
        after, means = self.model.run_from_state_with_carry(
            dynamics,
            self.forcing,
            save_interval=HOURS_PER_OUTPUT / 24,
            total_time=HOURS_PER_OUTPUT / 24,
            output_averages=True,
            initial_physics_state=physics,
            initial_time=time,
            initial_step=step,
        )
        air = self.model.dycore.to_physics_state(after.dynamics)
        rain_rate = means.physics["_convection"].precnv + means.physics["_condensation"].precls
        fields = {
            "z": air.geopotential,
            "t": air.temperature,
            "u": air.u_wind,
            "v": air.v_wind,
            "q": air.specific_humidity,
            "sp": air.normalized_surface_pressure * _REFERENCE_PRESSURE,
            "t2m": after.physics["_surface_flux"].t0,
            "tp6h": rain_rate[0] * HOURS_PER_OUTPUT * 3600 * _METRES_PER_GRAM,
        }
        return jax.tree.leaves((after.dynamics, after.physics, after.time, after.step)), fields

    def advance(self) -> Columns:
        """The atmosphere 6 h later."""
        # Equal types from call to call, whether the state was made, advanced or loaded.
        self.state, fields = self._compiled([np.asarray(leaf) for leaf in self.state])
        maps = {name: np.asarray(values).swapaxes(-1, -2) for name, values in fields.items()}
        return Columns(self.sigma, self.ground, maps)
