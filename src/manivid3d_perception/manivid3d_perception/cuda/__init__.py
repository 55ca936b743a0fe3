"""CUDA twins of deprojection, preprocessing and the policy's points, for batches of frames."""
