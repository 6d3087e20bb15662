"""What the three daemons share: the registry, serving and links to each other."""
