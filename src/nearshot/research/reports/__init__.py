"""The pages and figures that `nearshot identify` and `nearshot reproduce` write."""
