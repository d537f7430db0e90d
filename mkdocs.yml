site_name: mer-lightning
site_description: Train, tune and compare facial micro-expression recognisers
use_directory_urls: false  # so that site/index.html opens without a server
exclude_docs: |
  hooks.py
  __pycache__/
not_in_nav: repository/
hooks: [docs/hooks.py]
extra_css: [style.css]

theme:
  name: material
  font: false  # its fonts would come from the network
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - admonition
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that Git hosts give, so that a link works in the repository too.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false, returns_multiple_items: false, returns_named_value: false}
            docstring_section_style: list
            extensions: ["docs/hooks.py:ExampleAsCode"]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_source: false

nav:
  - Overview: index.md
  - Tutorials:
      - tutorial-table.md
      - tutorial-interviews.md
      - tutorial-spotter.md
  - How-to guides:
      - predict.md
      - spotting.md
      - interviews.md
      - checking-events.md
      - spotters.md
      - spotting-scores.md
      - datasets.md
      - training.md
      - extending.md
      - recipes.md
      - two-stages.md
      - protocols.md
      - sweeps.md
      - compare.md
      - explain.md
      - bundle.md
      - export.md
      - wandb.md
      - cluster.md
  - Reference:
      - api.md
      - commands.md
      - settings.md
      - configuration.md
      - runs.md
      - outputs.md
      - results.md
      - performance.md
      - glossary.md
  - Explanations:
      - builtin.md
      - leaks.md
      - preprocessing.md
      - methods.md
      - architecture.md
      - contributing.md
