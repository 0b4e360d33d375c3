site_name: glst
site_dir: build/site
use_directory_urls: false # so that the site opens from disk
strict: true
validation:
  anchors: warn
theme:
  name: material
  font: false # it would be fetched from the internet
  features: [navigation.sections, content.code.copy]
markdown_extensions: [tables, pymdownx.superfences, pymdownx.highlight, { toc: { permalink: true } }]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members: false
nav:
  - index.md
  - Tutorials:
      - tutorials/is-this-lake-warming.md
      - tutorials/fill-the-clouds.md
      - tutorials/a-lake-with-no-data.md
      - tutorials/a-wrf-winter-case.md
      - tutorials/a-warmer-climate.md
  - How to:
      - how-to/use-your-own-files.md
      - how-to/get-results-without-python.md
      - how-to/publish-a-trend.md
      - how-to/run-on-a-cluster.md
  - Data: [inputs.md, tables.md, products.md, archives.md, screening.md, mesh.md]
  - Methods: [models.md, any-lake.md, assimilation.md, ice.md, validation.md, climate.md, air2water.md, forecast.md]
  - Reference:
      - running.md
      - reference/run-file.md
      - python.md
      - reference/functions.md
      - cube.md
      - exports.md
      - clusters.md
      - performance.md
      - glossary.md
      - development.md
