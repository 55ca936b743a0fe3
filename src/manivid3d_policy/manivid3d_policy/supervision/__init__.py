"""What an agent does instead of asking its policy: hold, probe, scout or finish."""
