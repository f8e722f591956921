"""What the report and the live page are given to show."""
