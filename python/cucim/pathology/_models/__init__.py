"""Models: loading them, telling them apart, and what they want as their input."""
