"""KL estimators and floors."""
