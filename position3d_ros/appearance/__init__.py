"""An appearance model says how well a phrase describes each candidate of a scene."""
