"""Other tools' files of demonstrations."""
