"""Dataset readers: class directories, label tables, archives and downloads, read into one manifest."""

from plantkeras.sources.loader import Sources, build_manifest, load_dataset
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.sample_trial import get_sample_trial

__all__ = ["SourceOptions", "Sources", "build_manifest", "get_sample_trial", "load_dataset"]
