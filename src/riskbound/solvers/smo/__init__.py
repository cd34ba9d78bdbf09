"""Sequential minimal optimisation, for the dual of a kernel machine."""
