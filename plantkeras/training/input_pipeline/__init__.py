"""Records, the tf.data pipeline and augmentation."""
