"""From each kind of fitted model to the expressions that compute its predictions."""
