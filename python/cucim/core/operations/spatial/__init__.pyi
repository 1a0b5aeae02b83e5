from ._turns import image_flip, image_rotate_90, rand_image_flip, rand_image_rotate_90

__all__ = ["image_flip", "image_rotate_90", "rand_image_flip", "rand_image_rotate_90"]
