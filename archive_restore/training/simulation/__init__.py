"""Tears whole pictures into damaged fragments whose true arrangement is known."""
