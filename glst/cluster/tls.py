"""Keep one broken TLS connection from breaking the others in its thread.

OpenSSL keeps a queue of errors for each thread. When a peer goes away, Python 3.13 and later may leave an
error in that queue, and then report it for the next read of a healthy connection (python/cpython#148594).
All of a Dask process's connections share one thread, so a closed connection could end a whole run.

Workers load this module as a Dask preload, so it imports nothing heavy.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def _clearing_errors() -> Iterator[None]:
    try:
        yield
    except ssl.SSLError:  # Python has emptied the queue for these
        raise
    except OSError:
        # Python has no call that only empties the queue, but it does so when it rejects a cipher's name.
        with suppress(ssl.SSLError):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no-such-cipher")
        raise


class _Socket(ssl.SSLSocket):
    def do_handshake(self, *arguments: Any, **options: Any) -> None:
        with _clearing_errors():
            super().do_handshake(*arguments, **options)

    def read(self, *arguments: Any, **options: Any) -> bytes:
        with _clearing_errors():
            return super().read(*arguments, **options)

    def send(self, *arguments: Any, **options: Any) -> int:
        with _clearing_errors():
            return super().send(*arguments, **options)


def isolate_tls_errors() -> None:
    """Make this process's new TLS sockets empty OpenSSL's queue of errors when they fail."""
    ssl.SSLContext.sslsocket_class = _Socket


def dask_setup(server: object) -> None:
    """Dask calls this in each worker and nanny that has this module as a preload."""
    isolate_tls_errors()
