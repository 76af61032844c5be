# @package _global_
# WeatherBench at 5.625 degrees, with its usual split. Not yet run on the full archive.
data:
  variables: [
    t2m, u10, v10,
    z50, z250, z500, z600, z700, z850, z925,
    t50, t250, t500, t600, t700, t850, t925,
    u50, u250, u500, u600, u700, u850, u925,
    v50, v250, v500, v600, v700, v850, v925,
    q50, q250, q500, q600, q700, q850, q925,
  ]
  train: 1979/2015
  val: 2016
  test: 2017/2018
  step: 6h
