"""Register MinAtar's environments. `env.id=minatar_tasks:...` imports this module."""

from minatar.gym import register_envs

register_envs()
