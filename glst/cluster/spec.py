"""The `cluster` section of a run file."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, Self, get_args

from distributed import Security
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from glst.errors import GlstError, explain_invalid

Kind = Literal["local", "slurm", "pbs", "allocation"]
DASHBOARD = "127.0.0.1:8787"  # Dask's default would show it to the whole network
GPU_THREADS = 4  # some prepare chunks while another uses the GPU
LEAST_WORKER_BYTES = 2e9  # a worker that trains the paper's model is killed with 1.5 GB


class ClusterSpec(BaseModel):
    """Which cluster to use. Keys that are not named here go to Dask or dask-jobqueue."""

    model_config = ConfigDict(extra="allow", frozen=True, arbitrary_types_allowed=True)

    kind: Kind = "local"
    scheduler: str | None = None
    workers: int | None = Field(None, ge=0, le=100_000)
    gpus: int = Field(0, ge=0, le=1000)
    # TLS, since whoever can talk to a scheduler or a worker can run code as this user.
    security: bool | Security = True

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, given: Any) -> Any:
        if given in get_args(Kind):
            return {"kind": given}
        return {"scheduler": fspath(given)} if isinstance(given, str | PathLike) else given

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if self.scheduler and (others := self.model_fields_set - {"scheduler", "workers"}):
            raise ValueError(f"a `scheduler` that already runs takes only `workers`: remove `{min(others)}`")
        if self.workers == 0 and not self.gpus:
            raise ValueError("`workers` can be 0 only beside `gpus`")
        if self.kind == "allocation" and self.gpus:
            raise ValueError("an allocation's GPUs come from `sbatch --gpus-per-task=1`: remove `gpus`")
        return self

    @classmethod
    def parse(cls, given: "ClusterLike" = None, **keys: Any) -> Self:
        """Check a cluster's description. `keys` replace those in `given`."""
        try:
            spec = cls.model_validate({} if given is None else given)
            return cls.model_validate(spec.model_dump(exclude_unset=True) | keys)
        except ValidationError as error:
            raise GlstError(f"cluster: {explain_invalid(error, cls)}") from None

    def overridden(self, scheduler: str | None, workers: int | None) -> Self:
        """Apply `--scheduler` and `--workers`. The other keys are kept if the kind stays the same."""
        kept = scheduler is None or (scheduler == self.kind and not self.scheduler)
        return self.parse(self if kept else scheduler, **({"workers": workers} if workers else {}))

    def relative_to(self, folder: Path) -> Self:
        """Take relative paths to start in `folder`."""
        scheduler_file = None if ":" in (self.scheduler or "") else self.scheduler
        paths = {"scheduler": scheduler_file, "log_directory": self.options.get("log_directory")}
        absolute = {key: str(folder / Path(str(path)).expanduser()) for key, path in paths.items() if path}
        return self.parse(self, **absolute)

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


ClusterLike = ClusterSpec | Mapping[str, Any] | str | PathLike[str] | None


@contextmanager
def any_free_port() -> Iterator[None]:
    """Hide Dask's warning that the dashboard's port is taken. Dask finds another, and glst logs it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Port .* is already in use")
        yield


def refuse_unknown(keys: Collection[str], known: Collection[str], where: str) -> None:
    """Raise an error that names the first unknown key, and lists the known ones."""
    if unknown := [key for key in keys if key not in known]:
        raise GlstError(f"`{unknown[0]}` is not a known key of {where} (known: {', '.join(sorted(known))}).")
