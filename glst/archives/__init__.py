"""Remote archives, as lazy daily arrays whose chunks are the pieces of a local cache."""

from glst.archives.fetching import fetch, is_remote

__all__ = ["fetch", "is_remote"]
