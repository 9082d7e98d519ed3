"""Training any family: recipes, data, one loop, and one task per family."""
