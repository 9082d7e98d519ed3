"""Images: the public Hider and Revealer, each family's host-side steps, and image files."""
