site_name: mer-lightning
site_description: Train, tune and compare facial micro-expression recognisers
use_directory_urls: false  # so that site/index.html opens without a server

theme:
  font: false  # its fonts would come from the network
  features: [content.code.copy, navigation.footer, navigation.sections]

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
      - api-reference.md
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
