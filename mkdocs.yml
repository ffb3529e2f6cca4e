# The manual as a site. `make docs` builds it with Zensical.
site_name: neurobraid
site_description: From brain scans and a spreadsheet to a cross-validated result and a MONAI bundle
use_directory_urls: false  # So that the pages also open from the disk.

theme:
  font: false  # Nothing is fetched from the network.
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [framework, plugins]
          options:
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}  # Arguments may share a line.
            extensions: [docs/doctest_blocks.py]
            filters: public
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Start:
      - first-run.md
      - python.md
      - monai.md
  - Studies:
      - cohort.md
      - studies.md
      - config.md
      - report.md
      - statistics.md
      - cluster.md
  - Scans:
      - pet.md
      - bold.md
      - asl.md
      - spect.md
      - t1.md
      - matrices.md
      - atlases.md
  - Extend:
      - plugins.md
      - contracts.md
  - Reference:
      - api.md
      - methods.md
      - measurements.md
      - limits.md
      - architecture.md
