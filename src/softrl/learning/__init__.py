"""How losses become updates under Lightning. Nothing here is specific to an algorithm."""
