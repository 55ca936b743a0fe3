"""3D Diffusion Policy (Ze et al., 2024), the imitation baseline of the paper's Table II."""
