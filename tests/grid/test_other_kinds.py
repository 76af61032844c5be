"""Code outside `climate_vit.grid` works on any kind of grid, or says which it needs."""

import ast
import re
from pathlib import Path

import climate_vit as cv


def test_only_modules_that_name_the_latitude_longitude_kind_read_its_axes():
    package, readers = Path(cv.__file__).parent, []
    for path in package.rglob("*.py"):
        source = path.read_text()
        may_read = re.search(r"grid\W+(latitude|longitude)", source)
        if not may_read or "LatLonGrid" in source or "as_lat_lon" in source:
            continue
        for node in ast.walk(ast.parse(source)):
            is_axis = isinstance(node, ast.Attribute) and node.attr in ("latitude", "longitude")
            if is_axis and ast.unparse(node.value).endswith("grid"):
                readers.append(f"{path.relative_to(package)}:{node.lineno}")
    assert not readers
