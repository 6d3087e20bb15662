"""Users' files as examples and matrices. Each module imports its parser, so import only the one that you need."""
