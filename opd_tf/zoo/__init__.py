"""Model folders: their cards, and reading and writing them."""
