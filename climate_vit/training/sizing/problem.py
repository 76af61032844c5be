"""The size of a job, and what it costs on a nominal machine.

Choices rest on a nominal speed and never on a timing, so the same command makes the same model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from dask.system import CPU_COUNT

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.model.architecture import Architecture
from climate_vit.model.devices import has_fast_bf16
from climate_vit.model.network.levels import LATENT_LEVELS
from climate_vit.times import DAY

_FEW_CHANNELS = 8
_VALUES_PER_BATCH_TOKEN = 1024  # in a batch, a token that holds more counts as several
_TOKENS_PER_WINDOW = {"swin": 1, "swin3d": 4}  # in squares of `model.window`


@dataclass(frozen=True)
class Machine:
    """What training sustains, and the token counts that suit the device.

    speed: operations per second, of all devices
    throughput: values of states per second that pass through an update, likewise
    memory: bytes of one device that the default rollouts may fill
    """

    speed: float
    batch_tokens: int
    map_tokens: int
    workers: int
    devices: int = 1
    throughput: float = 5e7
    memory: float = 8e9

    @classmethod
    def of(cls, device: torch.device, count: int | None) -> "Machine":
        """For `count` such devices. None is for choices that must hold for any number of them."""
        fast, devices = has_fast_bf16(device), count or 1
        if device.type == "cuda":
            memory = 0.8 * torch.cuda.get_device_properties(device).total_memory
            speed = 3e13 if fast else 5e12
            return cls(devices * speed, 16384, 4096, 4, devices, devices * 1e9, memory)
        if device.type != "cpu":
            return cls(devices * 1e12, 4096, 1024, 0, devices, devices * 3e8)
        # Small matrices stop gaining from more threads.
        threads = count * min(torch.get_num_threads(), 8) if count else 2
        speed = 2e10 * threads * (1.5 if fast else 1)
        return cls(speed, 1536, 400, 0, devices, 2.5e7 * threads)

    def decoding_workers(self, local_devices: int) -> int:
        """Loader processes for each device, where they decode a store that is read in place."""
        spare_cores = CPU_COUNT // local_devices - 1
        return max(min(spare_cores, 2 * max(self.workers, 1)), 1)


@dataclass(frozen=True)
class Problem:
    """The data and the machine.

    longest_run: the most steps that training has in a row
    frames: how often the network runs for one sample, where that has outputs at several times
    """

    grid: Grid
    channels: Sequence[Channel]
    times: int  # of training
    step: int
    longest_run: int
    machine: Machine
    frames: int = 1

    @property
    def years(self) -> float:
        return self.times * self.step / (365 * DAY)

    @property
    def has_many_channels(self) -> bool:
        return len(self.channels) > _FEW_CHANNELS

    @property
    def is_whole_atmosphere(self) -> bool:
        """Whether it is a globe with many channels, whose state decides the next days' weather."""
        return self.grid.periodic and self.has_many_channels

    @property
    def state_values(self) -> int:
        return len(self.channels) * self.grid.size

    def tokens(self, patch_size: int) -> int:
        return math.prod(math.ceil(length / patch_size) for length in self.grid.shape)

    def all_tokens(self, architecture: Architecture) -> int:
        """The tokens of one sample, with its earlier states and latent levels."""
        layers = architecture.context + architecture.forced_steps - 1
        if architecture.embedding == "levels" and any(c.level for c in self.channels):
            layers += LATENT_LEVELS
        return layers * self.tokens(architecture.patch_size)

    def token_inputs(self, architecture: Architecture) -> int:
        """The values that one token is made from."""
        return len(self.channels) * architecture.channel_inputs

    def weights(self, architecture: Architecture) -> float:
        """The number of weights that every token passes through."""
        width = architecture.width
        outputs = len(self.channels) * architecture.patch_size**2
        mlp = (3 if architecture.mlp == "local" else 2) * architecture.mlp_ratio
        blocks = architecture.depth * (4 * _attending_share(architecture) + mlp) * width**2
        return blocks + (self.token_inputs(architecture) + 2 * outputs) * width

    def operations(self, architecture: Architecture) -> float:
        """The operations of one sample's forward and backward pass."""
        tokens = attended = self.all_tokens(architecture)
        if architecture.backbone in _TOKENS_PER_WINDOW:
            window = _TOKENS_PER_WINDOW[architecture.backbone] * architecture.window**2
            attended = min(tokens, window)
        if architecture.backbone == "pooled":
            attended = min(tokens // 4, architecture.window**2)
        attention = 12 * attended * architecture.width * architecture.depth
        attention = int(attention * _attending_share(architecture))
        return tokens * (6 * self.weights(architecture) + attention)

    def seconds_per_sample(
        self, architecture: Architecture, operations: float | None = None
    ) -> float:
        """The time of a forward and backward pass. Counted `operations` replace the formula."""
        moved = self.state_values * (architecture.past + 1)
        computing = (operations or self.operations(architecture)) / self.machine.speed
        return self.frames * (computing + moved / self.machine.throughput)

    def batch_size(self, architecture: Architecture) -> int:
        tokens = max(self.all_tokens(architecture), self.state_values / _VALUES_PER_BATCH_TOKEN)
        fitting = self.machine.batch_tokens / tokens / self.frames
        return int(min(2 ** max(round(math.log2(fitting)), 0), 64)) * self.machine.devices

    def rollout_bytes(self, architecture: Architecture, steps: int) -> float:
        """The rough memory of one sample's rollout: what each step keeps, and one step's work."""
        tokens = self.all_tokens(architecture)
        patches = self.tokens(architecture.patch_size) * self.token_inputs(architecture)
        activations = 20 * tokens * architecture.width * architecture.depth
        kept = patches + 3 * self.state_values + activations
        working = 3 * patches + (3 * architecture.past + 2) * self.state_values
        members = 2 if architecture.noise else 1
        return 4 * members * (steps * kept + working)


def _attending_share(architecture: Architecture) -> float:
    """Pooled attention is in every second block, among a quarter of the tokens."""
    return 1 / 8 if architecture.backbone == "pooled" else 1
