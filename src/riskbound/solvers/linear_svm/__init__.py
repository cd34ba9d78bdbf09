"""Linear support vector machines, solved to a duality gap."""
