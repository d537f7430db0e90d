"""One module a subcommand of `mer`, each with a `main` that takes its arguments."""
