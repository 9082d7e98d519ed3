"""The four torch families."""
