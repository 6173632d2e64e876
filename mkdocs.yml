# For Zensical, which `make docs` runs.
site_name: o3d-picasso
use_directory_urls: false  # so that the pages also open from the disk

theme:
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members: false  # each page lists those that are public
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Home: index.md
  - start.md
  - Tutorials:
      - tutorials/label.md
      - tutorials/fine_tune.md
      - tutorials/own_network.md
  - Using a model:
      - predict.md
      - rooms.md
      - formats.md
      - viewing.md
      - reports.md
  - Training a model:
      - data.md
      - datasets.md
      - training.md
      - configuration.md
      - networks.md
      - operators.md
      - open3d_ml.md
  - API reference:
      - api/scans.md
      - api/training.md
      - api/ops.md
      - api/nn.md
      - api/metrics.md
      - api/open3d_ml.md
  - Background:
      - models.md
      - results.md
      - benchmarks.md
      - papers.md
      - architecture.md
