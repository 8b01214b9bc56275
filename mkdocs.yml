site_name: sapflow
site_description: Online prediction of vertex labels and edge signs on a changing graph
use_directory_urls: false  # so that the site also opens from the disk
hooks: [docgen/site.py]
watch: [README.md, CONTRIBUTING.md, CHANGELOG.md]

theme:
  name: material
  font: false  # it would be fetched from elsewhere
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]
  palette:
    primary: teal
extra_css: [site.css]
extra:
  generator: false

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as GitHub does

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Tutorials:
      - tutorials/graph.md
      - tutorials/table.md
      - tutorials/mistake-bound.md
  - Guides:
      - Tables:
          - guides/backtest.md
          - guides/columns.md
          - guides/rows.md
          - guides/assume.md
          - guides/blocking.md
      - Graphs and streams:
          - guides/files.md
          - guides/replay.md
          - guides/python.md
          - guides/types.md
          - guides/time.md
          - guides/signs.md
          - guides/retraining.md
      - Day to day:
          - guides/queue.md
          - guides/alerts.md
          - guides/record.md
          - guides/monitoring.md
          - guides/models.md
          - guides/erase.md
      - The service:
          - guides/serve.md
          - guides/delivery.md
          - guides/security.md
          - guides/state.md
          - guides/mqtt.md
          - guides/kafka.md
          - guides/standby.md
          - guides/containers.md
          - guides/ray.md
      - Research:
          - guides/evaluate.md
          - guides/suggest.md
          - guides/weights.md
          - guides/kernel.md
          - guides/certificates.md
  - Reference:
      - glossary.md
      - reference/events.md
      - reference/values.md
      - reference/answers.md
      - reference/summary.md
      - reference/options.md
      - reference/commands.md
      - reference/routes.md
      - reference/python.md
      - reference/file-formats.md
      - reference/inputs.md
      - reference/results.md
      - reference/limits.md
      - reference/storage.md
  - Theory:
      - theory/algorithms.md
      - theory/blend.md
      - theory/signs.md
      - theory/bounds.md
      - theory/selection.md
  - Benchmarks:
      - benchmarks/headlines.md
      - benchmarks/tables.md
      - benchmarks/data.md
  - Contributing: CONTRIBUTING.md
  - Changelog: CHANGELOG.md
