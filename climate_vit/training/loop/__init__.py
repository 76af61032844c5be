"""The run itself: Lightning's loop, validation, calibration, checkpoints and the log."""
