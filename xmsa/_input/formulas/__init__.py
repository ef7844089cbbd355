"""Model formulas and categories: from the columns of a data frame to those of a design."""
