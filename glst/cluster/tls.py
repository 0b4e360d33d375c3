"""Keep one broken TLS connection from breaking the others in its thread.

OpenSSL keeps a queue of errors for each thread. When a peer goes away, Python 3.13 and later may leave an
error in that queue, and then report it for the next read of a healthy connection (python/cpython#148594).
All of a Dask process's connections share one thread, so a closed connection could end a whole run.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Security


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


class _ClearingSocket(ssl.SSLSocket):
    def do_handshake(self, *arguments: Any, **options: Any) -> None:
        with _clearing_errors():
            super().do_handshake(*arguments, **options)

    def read(self, *arguments: Any, **options: Any) -> bytes:
        with _clearing_errors():
            return super().read(*arguments, **options)

    def send(self, *arguments: Any, **options: Any) -> int:
        with _clearing_errors():
            return super().send(*arguments, **options)


class ClearingSecurity(Security):
    """Dask's TLS settings, with the cure. Other TLS connections of the user's process are left alone."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_clearing_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_clearing_sockets(super().get_listen_args(role))


def _with_clearing_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments["ssl_context"]:
        context.sslsocket_class = _ClearingSocket
    return arguments


def cluster_security(security: bool | Security) -> Security | None:
    """The `security` argument of a Dask cluster: a new key for True, and no TLS for False."""
    if not security:
        return None
    given = Security.temporary() if security is True else security
    clearing = ClearingSecurity(require_encryption=False)
    for setting in Security.__slots__:
        setattr(clearing, setting, getattr(given, setting))
    return clearing


def dask_setup(server: object) -> None:
    """Apply the cure to a whole process. Dask calls this in the workers and nannies of glst's batch jobs."""
    ssl.SSLContext.sslsocket_class = _ClearingSocket
