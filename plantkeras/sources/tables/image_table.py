"""The former location of `ImageTable` and `is_file_name`."""

from plantkeras.sources.tables.cells import is_file_name
from plantkeras.sources.tables.formats.rows import ImageTable

__all__ = ["ImageTable", "is_file_name"]
