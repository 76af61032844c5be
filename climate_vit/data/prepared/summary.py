"""The summary of a prepared array: its statistics, missing values and misplaced maps."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from filelock import FileLock

from climate_vit.console import log, progress
from climate_vit.data import cache
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.passes import Advance, counting, divided
from climate_vit.data.audit.audited_dataset import refusal
from climate_vit.data.audit.placement import WAY_OUT, Misplacement, reconciled
from climate_vit.data.audit.references import Certainty, sampled_climates, stretch_means
from climate_vit.data.prepared.evidence import Evidence, Survey
from climate_vit.data.prepared.in_place import InPlace
from climate_vit.data.prepared.missing import MissingValues
from climate_vit.data.prepared.statistics import ChannelStatistics, statistics_of
from climate_vit.data.prepared.storage import TrainingArray
from climate_vit.errors import InputError
from climate_vit.outputs import staged, writing
from climate_vit.parallel.scheduler import on_scheduler

# Cells read at once: a comfortable number, and the most where a file's chunks ask for more.
_BLOCK_CELLS = 4 * 2**20
_MOST_BLOCK_CELLS = 48 * 2**20
# The sums take some 60 bytes a cell, so a large state is summed a few channels at a time.
_GROUP_CELLS = 14 * 2**20
# A span's sums are as large as nine states, so it is many times longer than that.
_SPAN_CELLS, _SHORTEST_SPAN = 2**25, 128
_SECONDS_BETWEEN_SAVES = 30
_CACHED = (
    "mean",
    "std",
    "tendency_std",
    "holes",
    "faulty",
    "checksums",
    "findings",
    "misplacements",
)

# The (time, channel, row, column) maps of a run of times and a run of channels.
Reader = Callable[[slice, Sequence[int]], np.ndarray]


@dataclass(frozen=True)
class Summary:
    """What one pass over a dataset has shown.

    holes: (time, channel), maps with missing values outside their lasting mask
    faulty: (time,), where a map is misplaced, or is one filled-in value
    checksums: (time, channel), of the maps that were read
    misplacements: a sentence on each
    refusal: the message for a command that the misplacements stop; empty without any
    is_mendable: whether it is known that the other times are sound, and are the majority
    """

    statistics: ChannelStatistics
    holes: np.ndarray
    faulty: np.ndarray
    checksums: np.ndarray
    findings: list[str]
    misplacements: list[str] = field(default_factory=list)
    refusal: str = ""
    is_mendable: bool = True


def summarise(
    dataset: GriddedDataset,
    times: np.ndarray,
    counted: np.ndarray,
    read: Reader,
    chunk: int = 1,
    stored: Path | None = None,
) -> Summary:
    """Audit all `times`, and take statistics and masks from the `counted` ones alone.

    chunk: the number of times that are stored together
    stored: the summary's place in the cache, beside which a long pass saves what it has so far
    """
    count, grid = len(dataset.channels), dataset.grid
    whole = ChannelStatistics(np.empty((count, *grid.shape)), np.empty(count), np.empty(count))
    holes, faulty = np.empty((len(times), count), dtype=bool), np.zeros(len(times), dtype=bool)
    sums = np.empty(holes.shape, np.uint64)
    findings: list[str] = []
    misplaced: list[Misplacement] = []
    groups = list(_channel_groups(dataset))
    saves = [
        stored and stored.with_stem(cache.key(stored.stem, counted.tobytes(), columns))
        for columns in groups
    ]
    with on_scheduler(), progress("Checking", holes.size) as show:
        advance = counting(show)
        for columns, save in zip(groups, saves, strict=True):
            survey = _survey(dataset, columns, times, counted, read, chunk)
            evidence = _evidence(survey, holes.size * grid.size, save, advance)
            counts = evidence.summed | evidence.by_time
            missing = MissingValues(grid, survey.channels, times, counted, counts)
            masks, stray = missing.lasting_masks(), missing.missing > 0
            if masked := np.flatnonzero(masks.any((1, 2))).tolist():
                own = replace(survey, read=partial(_maps, read, [columns[n] for n in masked]))
                job = partial(own.strays, masks[masked])
                with divided(job, len(times) * masks[masked].size) as finding:
                    stray[:, masked] = np.concatenate([*finding.results(_spans(survey), advance)])
            holes[:, columns], sums[:, columns] = stray, evidence.by_time["checksums"]
            faulty |= missing.filled.any(1) & dataset.catalogue.read_options.is_audited
            findings += missing.findings(dataset.calendar, stray)
            for place, audit in survey.audits().items():
                misplaced += audit.misplacements(True, evidence.of_audit(place))
            for name, values in vars(statistics_of(evidence.summed, grid, masks)).items():
                getattr(whole, name)[columns] = values
    for save in filter(None, saves):
        save.unlink(missing_ok=True)
    if not misplaced:
        return Summary(whole, holes, faulty, sums, findings)
    for each in misplaced:
        faulty[each.rows] = True
    decisive = reconciled(misplaced)
    told = [each.finding(dataset.calendar) for each in decisive]
    is_mendable = decisive[0].certainty is not Certainty.UNKNOWN and bool(faulty.mean() <= 0.5)
    refused = refusal(dataset, misplaced)
    return Summary(whole, holes, faulty, sums, findings, told, refused, is_mendable)


def _maps(read: Reader, columns: Sequence[int], rows: slice) -> np.ndarray:
    return read(rows, columns)


def _survey(
    dataset: GriddedDataset,
    columns: range,
    times: np.ndarray,
    counted: np.ndarray,
    read: Reader,
    chunk: int,
) -> Survey:
    grid, channels = dataset.grid, [dataset.channels[column] for column in columns]
    cells = len(columns) * grid.size
    run = max(_BLOCK_CELLS // cells, min(chunk, _MOST_BLOCK_CELLS // cells), 1)
    own: Callable[[slice], np.ndarray] = partial(_maps, read, columns)
    if len(times) <= run:  # it is read only once
        own = own(slice(0, len(times))).__getitem__
    references = {}
    if len(times) and dataset.catalogue.read_options.is_audited:
        means = stretch_means(grid, len(columns), len(times), own)
        climates = enumerate(sampled_climates(channels, grid, means))
        references = {place: climate for place, climate in climates if climate}
    return Survey(own, grid, channels, times, counted, dataset.step or 0, references, run)


def _spans(survey: Survey, first: int = 0) -> list[range]:
    """The parts of the pass. They follow from shapes alone, and so does every sum's rounding."""
    least = max(_SPAN_CELLS // (len(survey.channels) * survey.grid.size), _SHORTEST_SPAN)
    length, count = -(-least // survey.run) * survey.run, len(survey.times)
    return [range(n, min(n + length, count)) for n in range(first, count, length)]


def _evidence(survey: Survey, cells: int, save: Path | None, advance: Advance) -> Evidence:
    """That of all times. It continues from `save`, and writes there now and then."""
    evidence, saved = Evidence.load(save) if save else Evidence(), time.monotonic()
    advance(len(evidence) * len(survey.channels))
    if not (spans := _spans(survey, len(evidence))):
        return evidence
    with divided(survey.evidence, cells, save and save.parent) as surveying:
        for later in surveying.results(spans, advance):
            evidence.extend(later)
            if save and time.monotonic() - saved >= _SECONDS_BETWEEN_SAVES:
                evidence.save(save)
                saved = time.monotonic()
    return evidence


def _channel_groups(dataset: GriddedDataset) -> Iterator[range]:
    """Runs of channels. A variable's levels stay together if they fit, as chunks hold them all."""
    most = max(_GROUP_CELLS // dataset.grid.size, 1)
    first = stop = 0
    for _, levels in groupby(dataset.channels, key=lambda channel: channel.variable):
        end = stop + len(list(levels))
        if end - first > most and stop > first:
            yield range(first, stop)
            first = stop
        while end - first > most:
            yield range(first, first + most)
            first += most
        stop = end
    yield range(first, stop)


def summary_of(prepared: TrainingArray, dataset: GriddedDataset, training: np.ndarray) -> Summary:
    """The summary, with statistics of the sound training times. It is cached beside the array."""
    choices = training.tobytes(), dataset.step, dataset.catalogue.read_options.is_audited
    path = prepared.folder / f"{cache.key(*choices, prepared.content_key())}.npz"

    def read(rows: slice, columns: Sequence[int]) -> np.ndarray:
        return prepared.read(np.arange(rows.start, rows.stop), columns)

    with writing(path), FileLock(f"{path}.lock"):
        # An absent or damaged file fails in many ways, its checksums among them.
        with suppress(Exception):
            return _load(path)
        summary = summarise(dataset, prepared.times, training, read, stored=path)
        if summary.is_mendable and (training & summary.faulty).any():
            sound = training & ~summary.faulty
            summary = summarise(dataset, prepared.times, sound, read, stored=path)
        if summary.is_mendable:
            arrays = vars(summary) | vars(summary.statistics)
            with staged(path) as stage:
                np.savez(stage, **{name: arrays[name] for name in _CACHED})
    return summary


def reported_summary(
    prepared: TrainingArray, dataset: GriddedDataset, training: np.ndarray
) -> Summary:
    """`summary_of`, with its faults told, or refused if leaving times out cannot mend them."""
    summary = summary_of(prepared, dataset, training)
    if not summary.is_mendable:
        raise InputError(summary.refusal)
    if isinstance(prepared, InPlace):
        prepared.expected = summary.checksums  # a copy has its journal
    for finding in (*summary.findings, *summary.misplacements):
        log.warning(finding)
    if summary.faulty.any():
        log.warning(
            f"{summary.faulty.sum():,} time(s) of {dataset.label} fail the audit, and are left "
            f"out of the samples and the statistics. {WAY_OUT}"
        )
    return summary


def _load(path: Path) -> Summary:
    with path.open("rb") as file, np.load(file) as stored:
        statistics = ChannelStatistics(stored["mean"], stored["std"], stored["tendency_std"])
        texts = stored["findings"].tolist(), stored["misplacements"].tolist()
        return Summary(statistics, stored["holes"], stored["faulty"], stored["checksums"], *texts)
