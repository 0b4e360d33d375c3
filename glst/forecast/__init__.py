"""One day ahead: the study of Hao et al. (2023), and forecasts from its best model."""
