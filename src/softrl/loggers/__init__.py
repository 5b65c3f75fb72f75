"""Lightning loggers, which receive one row of metrics per `env_step`."""
