"""Pictures and video: reading them, drawing on them, and generating them."""
