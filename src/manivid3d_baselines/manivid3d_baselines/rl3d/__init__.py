"""RL3D (Ze et al., RA-L 2023): a 3D representation, learned by synthesising novel views."""
