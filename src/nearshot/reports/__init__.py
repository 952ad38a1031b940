"""Figures, and self-contained HTML pages that show them."""
