"""Any proper prior, by importance sampling on its own inputs."""
