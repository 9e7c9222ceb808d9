"""One reader for each kind of `dataset`. `sources` picks among them."""
