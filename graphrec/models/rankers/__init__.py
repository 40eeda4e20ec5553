"""CTR models, which score a candidate against a history."""
