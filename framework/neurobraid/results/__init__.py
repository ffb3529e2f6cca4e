"""A study's held-out predictions, and the numbers and sentences that come from them."""
