"""How the networks are sized and trained."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # The paper gives no stopping rule. This one leaves room for its low rate.
    "paper": {
        "predict": "level",
        "derived_inputs": False,
        "learning_rate": 1e-4,
        "weight_decay": 0,
        "noise": 0,
        "averaging": 0,
        "epochs": 2000,
        "patience": 50,
    },
}


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: Literal["default", "paper"] = "default"
    predict: Literal["change", "level"] = "change"
    derived_inputs: bool = True
    learning_rate: float = Field(0.02, gt=0, le=1)
    weight_decay: float = Field(0.2, ge=0, lt=1)
    noise: float = Field(0.2, ge=0, le=10)  # added to the standardised inputs in training
    averaging: float = Field(0.99, ge=0, lt=1)  # the momentum of a running mean of the weights
    batch: int = Field(128, ge=1, le=4096)
    units: int = Field(16, ge=2, le=512)
    epochs: int = Field(300, ge=1, le=100_000)
    patience: int = Field(15, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _start_from_the_preset(cls, given: Any) -> Any:
        given = {"name": given} if isinstance(given, str) else given
        return PRESETS.get(str(given.get("name")), {}) | given if isinstance(given, dict) else given
