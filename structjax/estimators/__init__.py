"""Models behind the interface of scikit-learn."""
