"""What the image functions stand on: dispatch, the kernel launcher and the kernel families."""
