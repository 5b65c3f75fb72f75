"""Lightning callbacks: metrics, checkpoints, signals, progress, video and provenance."""
