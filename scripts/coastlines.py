"""Make data/coastlines.npz from Natural Earth's 1:50m land, as TopoJSON.

npm pack world-atlas && tar xzf world-atlas-*.tgz
python scripts/coastlines.py package/land-50m.json data/coastlines.npz
"""

import json
import sys
from pathlib import Path

import numpy as np


def main(source: str, out: str) -> None:
    topology = json.loads(Path(source).read_bytes())
    transform = topology["transform"]
    lines = []
    for arc in topology["arcs"]:
        points = np.cumsum(arc, axis=0) * transform["scale"] + transform["translate"]
        # Polygons are closed along longitude 180 and the pole, which is no coast.
        on_cut = (np.abs(points[:, 0]) > 179.99) | (points[:, 1] < -89)
        lines += np.split(points, np.flatnonzero(on_cut[1:] & on_cut[:-1]) + 1)
    lines = [part for line in lines for part in _unwrapped(line) if len(part) > 1]
    firsts = np.cumsum([0, *map(len, lines[:-1])])
    hundredths = np.round(100 * np.concatenate(lines)).astype(np.int16)
    np.savez_compressed(out, hundredths=hundredths, firsts=firsts)


def _unwrapped(line: np.ndarray) -> list[np.ndarray]:
    return np.split(line, np.flatnonzero(np.abs(np.diff(line[:, 0])) > 180) + 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
