from neurobraid.outcomes.logistic import fit_logistic

__all__ = ["fit_logistic"]
