"""Stop work that has been sent to a Dask cluster."""

from collections.abc import Sequence

from distributed import Future


def cancel(futures: Sequence[Future], message: str | None = None) -> None:
    """Cancel futures of one client. Whatever waits for one of them gets a `CancelledError`.

    `Client.cancel` is not used. Its request fails an assertion in the scheduler (distributed 2026.11) when a
    task has a dependant that no future holds, which prints a traceback and cuts the client off.

    Parameters
    ----------
    futures : sequence of distributed.Future
    message : str, optional
        The reason, which is shown in that error.
    """
    if not futures:
        return
    client, keys = futures[0].client, list({future.key for future in futures})

    async def release() -> None:
        for key in keys:
            if state := client.futures.pop(key, None):
                state.cancel(msg=message)
        # The scheduler drops the tasks that no client wants.
        client._send_to_scheduler({"op": "client-releases-keys", "keys": keys, "client": client.id})

    client.sync(release)
