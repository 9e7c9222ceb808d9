"""From files on disk to batches: sources, labels, the cache and the tf.data pipeline."""
