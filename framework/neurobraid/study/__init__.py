"""Checks a study, runs its folds, keeps its folder, and scores new visits with what it trained."""
