"""Gradient descent for the delta rule."""
