"""Start local worker processes without running the user's script in them."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec

from distributed import Nanny, Status

from glst.io.attributes import temporary_attribute


class _ScriptHider:
    """Hides the main script from `multiprocessing` for as long as any worker is starting.

    A new process runs its parent's script first, unless the script's module is named `__main__`. The name
    is put back afterwards, because the user's own process pools need the script.
    """

    def __init__(self) -> None:
        self._lock, self._starting, self._restore = threading.Lock(), 0, ExitStack()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        with self._lock:
            if not self._starting:
                renamed = temporary_attribute(
                    sys.modules["__main__"], "__spec__", ModuleSpec("__main__", None)
                )
                self._restore.enter_context(renamed)
            self._starting += 1
        try:
            yield
        finally:
            with self._lock:
                self._starting -= 1
                if not self._starting:
                    self._restore.close()


_script = _ScriptHider()


class ScriptHidingNanny(Nanny):
    """Dask's supervisor of one worker, for scripts that have no `if __name__ == "__main__"` guard."""

    async def instantiate(self) -> Status:
        """Dask calls this for the first worker, and again for each one that replaces a dead worker."""
        with _script.hidden():
            return await super().instantiate()
