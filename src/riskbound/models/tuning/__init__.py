"""Cross-validated searches that share work among the fits of a kernel machine."""
