"""Where a forecast for one place comes from: its gradient with respect to the start.

python examples/gradient_map.py runs/first era5/ msl 52 0 gradient.png --start 2022-02-17T12
"""

import argparse

from matplotlib.figure import Figure

import climate_vit as cv

parser = argparse.ArgumentParser(description=__doc__)
for name in ("model", "data", "channel"):
    parser.add_argument(name)
for name in ("latitude", "longitude"):
    parser.add_argument(name, type=float)
parser.add_argument("out")
parser.add_argument("--start")
parser.add_argument("--lead", default="1d")
args = parser.parse_args()

run = cv.Forecaster.load(args.model).differentiable(args.data, args.start, args.lead)
row = abs(run.latitude - args.latitude).argmin()
column = abs((run.longitude - args.longitude + 180) % 360 - 180).argmin()
gradient = run.gradient(run.forecast[args.channel][-1, ..., row, column].mean())

# The sum over the times of the history is the response to a change that lasts through all of them.
response = gradient[args.channel].sum("time")
figure = Figure(figsize=(7, 4.5), layout="constrained")
axes = figure.subplots()
response.plot(ax=axes, center=0, cmap="RdBu_r", cbar_kwargs={"label": "Change for each unit"})
axes.plot(run.longitude[column], run.latitude[row], "k*", markersize=12)
axes.set_title(f"{args.channel} at the star after {args.lead}, by {args.channel} at the start")
figure.savefig(args.out)
