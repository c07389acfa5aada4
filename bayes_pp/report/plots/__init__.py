"""Pictures. Each is a matplotlib figure that pyplot does not hold, and reads as well in grey."""
