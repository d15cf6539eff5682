"""This package holds the models, behind one protocol, and the step from their predictions to an answer."""
