"""Building engines, proving them with real round trips, and examining the machine."""
