"""The pretrained start for photos: its data, its packaging and its benchmark."""
