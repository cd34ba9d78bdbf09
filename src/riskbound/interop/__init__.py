"""Working with scikit-learn's own classes: fitting in their place, and turning into them."""
