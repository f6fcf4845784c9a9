"""A synthetic click log in the shape of Criteo's."""
