"""Train, tune and compare facial micro-expression recognisers."""
