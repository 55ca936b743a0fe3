"""Takes an actor's hand round the things that the camera has shown."""
