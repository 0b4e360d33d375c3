"""Remote archives, as lazy daily arrays whose chunks are the pieces of a local cache."""

from glst.archives.fetching import fetch

__all__ = ["fetch"]
