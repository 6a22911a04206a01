"""The suite. Start at test_01_worked_example.py."""
