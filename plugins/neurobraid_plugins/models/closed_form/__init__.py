"""The members of a stack that need no gradient steps. Each is a weighted sum of features of a view."""
