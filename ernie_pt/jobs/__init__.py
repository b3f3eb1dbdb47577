"""One function a job. Training jobs turn their options into a list of stages."""
