"""The first stage of a run: train its model, or check that the saved one is still right."""

import logging
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from glst.errors import GlstError
from glst.io.folders import claim
from glst.models import fitting, saving
from glst.models.climatology import Climatology
from glst.models.general.method import is_general
from glst.models.ice.fitting import with_ice
from glst.models.model import Model
from glst.runs.folder import CUBE, SCORES, SCREENED, drop_scores
from glst.runs.inputs import RunInputs
from glst.runs.outputs import write_table
from glst.runs.settings import RunFile
from glst.training.data import TrainingData

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingStage:
    """What a `Job` does with the folder `models`."""

    settings: RunFile
    output: Path
    inputs: RunInputs

    def train(self) -> tuple[Model, Model | None]:
        """The chosen model, and the baseline that it is scored beside. Few observations give no baseline."""
        self.inputs.fetch(for_training_only=True)
        earlier = self._earlier_model()
        model, baseline = (self._pretrained(), None) if self.inputs.target is None else self._fit(earlier)
        model = self._with_ice(model)
        if not earlier or (earlier.fingerprint, earlier.ice_fingerprint) != (
            model.fingerprint,
            model.ice_fingerprint,
        ):
            drop_scores(self.output)
            if (self.output / CUBE).exists():
                log.warning("lst.zarr comes from an earlier model, until it is reconstructed again.")
        if model.ice or self.inputs.target is None:
            saving.save_model(model, self.output / "models")
        return model, model if model.method == Climatology() else baseline

    def _fit(self, earlier: Model | None) -> tuple[Model, Model | None]:
        with self._training_data() as data:
            folder = claim(self.output / "models", saving.MARKER)
            if not earlier or not self._is_fit_of(earlier, data):
                drop_scores(self.output)  # now, since a run that is killed may have replaced the model
            model = fitting.fit(data, self.settings.model, self.settings.seed, folder)
            if not (self.output / SCORES).exists():
                write_table(model.screened, self.output / SCREENED)
            if model.method == Climatology() or not _has_baseline(model):
                return model, None
            baseline = fitting.baseline_data(data, model)
            return model, fitting.fit(baseline, Climatology(), 0, claim(folder / "baseline", saving.MARKER))

    def _saved(self) -> tuple[Model, Model | None]:
        model = saving.load_model(self.output / "models")
        if model.method == Climatology():
            return model, model
        return model, saving.load_model(self.output / "models/baseline") if _has_baseline(model) else None

    def _refuse_stale(self, model: Model, baseline: Model | None) -> None:
        if self.inputs.target is None:
            current = model.fingerprint == self._pretrained().fingerprint
        else:
            with self._training_data() as data:
                current = self._is_fit_of(model, data) and (
                    baseline is None
                    or baseline is model
                    or fitting.is_fit_of(baseline, fitting.baseline_data(data, model), Climatology(), 0)
                )
        if not current or self._with_ice(replace(model, ice={})).ice_fingerprint != model.ice_fingerprint:
            raise GlstError(
                f"The model in {self.output / 'models'} was trained on other inputs or settings than "
                "the run file now gives. Run `glst train` or `glst run` with it."
            )

    def _is_fit_of(self, model: Model, data: TrainingData) -> bool:
        return fitting.is_fit_of(model, data, self.settings.model, self.settings.seed)

    def _pretrained(self) -> Model:
        inputs, settings = self.inputs, self.settings
        return fitting.pretrained(settings.model, inputs.mesh, inputs.forcing, settings.freezing_point)

    def _training_data(self) -> AbstractContextManager[TrainingData]:
        inputs, settings = self.inputs, self.settings
        assert inputs.target is not None and settings.train is not None
        sources = inputs.forcing, inputs.target, inputs.mesh
        screening = settings.freezing_point, settings.longest_gap
        return fitting.training_data_for(settings.model, *sources, settings.train, *screening)

    def _earlier_model(self) -> Model | None:
        with suppress(GlstError):
            return saving.load_model(self.output / "models")
        return None

    def _with_ice(self, model: Model) -> Model:
        inputs = self.inputs
        return with_ice(model, inputs.ice, inputs.forcing, inputs.ice_period, self.settings.longest_gap)


def _has_baseline(model: Model) -> bool:
    """A lake that the general model serves has too few observations for a seasonal cycle of its own."""
    return not any(map(is_general, model.lakes.values()))
