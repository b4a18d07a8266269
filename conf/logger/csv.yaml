# Writes logs/version_N/metrics.csv in the run folder while the model trains.
_target_: lightning.pytorch.loggers.CSVLogger
