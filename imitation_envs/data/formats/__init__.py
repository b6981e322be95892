"""Other tools' files. Each reader yields plain episodes, and `detection` tells which one a file needs."""
