"""The compiled stages of preprocessing. They take clouds as (3, N) float32 columns."""
