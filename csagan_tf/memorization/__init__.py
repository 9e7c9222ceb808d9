"""Whether generated images copy training images. Training, evaluation and export share it."""
