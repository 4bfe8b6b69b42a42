"""The selection of the images that are most worth labeling."""
