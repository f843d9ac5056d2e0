"""What reports are made of: terminal text, plots and pages."""
