"""Drawing frames, and showing them in a window or a GIF."""
