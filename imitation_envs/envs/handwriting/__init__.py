"""Read a handwritten word, one letter a step."""
