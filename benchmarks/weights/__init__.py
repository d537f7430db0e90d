"""The makers of the weights that ship with the package."""
