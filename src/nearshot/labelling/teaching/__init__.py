"""The live model, its predictions for all the rows, and the rows that would teach it most."""
