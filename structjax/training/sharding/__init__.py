"""Training and prediction on several devices, by `jax.shard_map`."""
