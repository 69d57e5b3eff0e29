site_name: tcvn-reco
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site opens from a folder
theme:
  name: readthedocs
  highlightjs: false
hooks: [docs/hooks.py]
exclude_docs: "*.py"
not_in_nav: /repository/
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_source: false
nav:
  - Overview: index.md
  - tutorial.md
  - Guides:
      - guides/ntuple.md
      - guides/detector.md
      - guides/new-output.md
      - guides/art.md
      - guides/grid.md
      - guides/extending.md
  - Scoring:
      - jobs.md
      - modules.md
      - fhicl.md
      - formats.md
      - outputs.md
      - productions.md
      - python.md
      - cpp.md
      - export.md
      - art.md
  - Models:
      - model-card.md
      - training.md
      - evaluation.md
      - interpretation.md
      - model.md
      - model-file.md
      - sparse.md
      - gpu.md
  - Reference:
      - reference/commands.md
      - reference/parameters.md
      - reference/python.md
  - The project:
      - performance.md
      - architecture.md
