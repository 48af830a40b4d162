"""Trained models with their vocabularies. The command line and the estimators are made of these."""
