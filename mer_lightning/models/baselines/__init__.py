"""The field's published models, and a linear one, against which the others must earn their cost."""
