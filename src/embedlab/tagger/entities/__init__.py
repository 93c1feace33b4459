"""Entities as spans of the user's own text, with probabilities, and what to label next."""
