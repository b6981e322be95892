"""Archives, values and tables on disk. It knows no dataset and no policy."""
