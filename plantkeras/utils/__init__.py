"""File, cache, CSV, text, thread, console and linear algebra helpers, independent of images and models."""
