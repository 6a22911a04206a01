"""Find the causes of failures by experiments on the target. driver.py is the entry point."""
