"""What a solve returns, and its files and figures."""
