# For 1.40625deg.ckpt. The fields are in the order of ClimaX's global forecast configuration.
rows: 128
columns: 256
heads: 16
fields:
  - land_sea_mask
  - orography
  - lattitude
  - 2m_temperature
  - 10m_u_component_of_wind
  - 10m_v_component_of_wind
  - geopotential: &levels [50, 250, 500, 600, 700, 850, 925]
  - u_component_of_wind: *levels
  - v_component_of_wind: *levels
  - temperature: *levels
  - relative_humidity: *levels
  - specific_humidity: *levels
