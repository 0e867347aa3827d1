"""Boosted models as files in XGBoost's JSON format."""
