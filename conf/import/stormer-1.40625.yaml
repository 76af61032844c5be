# For both patch sizes. The fields are in the order of Stormer's inference script.
rows: 128
columns: 256
heads: 16
periods: {train: 1979/2018, val: "2019", test: "2020"}
fields:
  - 2m_temperature
  - 10m_u_component_of_wind
  - 10m_v_component_of_wind
  - mean_sea_level_pressure
  - geopotential: &levels [50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000]
  - u_component_of_wind: *levels
  - v_component_of_wind: *levels
  - temperature: *levels
  - specific_humidity: *levels
