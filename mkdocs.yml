site_name: climate-vit
site_description: A vision transformer for gridded weather fields
# Pages are files, so that the site opens from a folder, and <img> paths are those of a code host.
use_directory_urls: false

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [scripts/declared_keywords.py]
            docstring_options: {warnings: false}
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_root_full_path: false
            separate_signature: true
            show_source: false
            docstring_section_style: list

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Data: data.md
      - Training: training.md
      - Forecasting: forecasting.md
      - Ensembles: ensembles.md
      - Weeks 3 to 6: weeks.md
      - Regions with boundary conditions: regions.md
      - Downscaling: downscaling.md
      - Hourly output: hourly.md
      - Climate projection: projection.md
      - Projected grids: grids.md
      - Published models: published.md
      - Charts, places and tracks: charts.md
      - Evaluation: evaluation.md
      - Stations: stations.md
      - Extending: extending.md
      - Clusters and performance: performance.md
      - Full archives: archives.md
      - "Case study: storm Eunice": case-study.md
  - Before you rely on it:
      - Pitfalls: pitfalls.md
      - What has not been tested: untested.md
      - Results: results.md
  - Reference:
      - Commands: reference/commands.md
      - Configuration keys: reference/configuration.md
      - Python: reference/python.md
      - How files are read: reading.md
      - Inputs of predict: predict.md
      - Accumulations: accumulations.md
      - The audit: audit.md
      - Remote data and the cache: remote.md
      - Models: models.md
      - The auto recipe: recipe.md
      - Scores: scores.md
      - Glossary: glossary.md
  - File formats:
      - Versions, runs and models: file-formats.md
      - Forecast files: forecast-files.md
      - GRIB output: grib.md
      - Score files: score-files.md
  - Architecture: architecture.md
