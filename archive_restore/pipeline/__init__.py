"""The order of the stages, the rounds, and what is pending."""
