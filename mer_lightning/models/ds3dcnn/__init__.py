"""DS-3DCNN, and the layers that make it fast."""
